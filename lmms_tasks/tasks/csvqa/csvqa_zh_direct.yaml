include: _default_template_yaml
task: csvqa_zh_direct
variant: {language: zh, shown: image, direct: true}
