include: _default_template_yaml
task: csvqa_zh
variant: {language: zh, shown: image, direct: false}
