include: _default_template_yaml
task: itercad_draw
variant: {kind: draw}
