include: _default_template_yaml
task: sosbench
