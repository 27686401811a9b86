include: _default_template_yaml
task: itercad_edit
variant: {kind: edit}
