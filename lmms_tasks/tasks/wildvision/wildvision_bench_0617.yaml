include: _default_template_yaml
task: wildvision_bench_0617
variant: {release: "0617"}
