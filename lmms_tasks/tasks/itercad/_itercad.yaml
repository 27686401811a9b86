group: itercad
task: [itercad_draw, itercad_edit]
aggregate_metric_list:
  - {metric: coverage, aggregation: mean, weight_by_size: true}
metadata:
  version: 1
