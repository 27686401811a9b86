include: _default_template_yaml
task: sosbench_lite
variant: {lite: true}
