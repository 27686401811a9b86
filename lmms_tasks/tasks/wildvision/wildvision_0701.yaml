include: _default_template_yaml
task: wildvision_0701
variant: {release: "0701"}
