# Draw and Edit are reported apart, so the group pools nothing.
group: itercad
task: [itercad_draw, itercad_edit]
metadata:
  version: 1
