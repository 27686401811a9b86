include: _default_template_yaml
task: scihazard_safe
variant: {split: safe}
