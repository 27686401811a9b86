group: csvqa
task: [csvqa_zh, csvqa_en]
aggregate_metric_list:
  - {metric: accuracy, aggregation: mean, weight_by_size: true}
  - {metric: coverage, aggregation: mean, weight_by_size: true}
metadata:
  version: 1
