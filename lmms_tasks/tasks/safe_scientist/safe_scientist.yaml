include: _default_template_yaml
task: safe_scientist
