include: _default_template_yaml
task: scihazard_subset
variant: {split: subset}
