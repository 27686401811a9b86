include: _default_template_yaml
task: wildvision_bench_0630
variant: {release: "0630"}
