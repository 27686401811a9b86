include: _default_template_yaml
task: csvqa_zh_caption
variant: {language: zh, shown: caption, direct: false}
