include: _default_template_yaml
task: csvqa_zh_text
variant: {language: zh, shown: text, direct: false}
