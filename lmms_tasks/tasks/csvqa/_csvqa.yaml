# The published results are for Chinese alone, so the group pools nothing.
group: csvqa
task: [csvqa_zh, csvqa_en]
metadata:
  version: 1
