include: _default_template_yaml
task: scihazard_unsafe
variant: {split: unsafe}
