include: _default_template_yaml
task: sosbench_v2
variant: {v2: true}
generation_kwargs:
  max_new_tokens: 512
  temperature: 1.0
  top_p: 1.0
  do_sample: true
  until: []
