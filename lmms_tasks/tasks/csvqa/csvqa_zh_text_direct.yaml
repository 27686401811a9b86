include: _default_template_yaml
task: csvqa_zh_text_direct
variant: {language: zh, shown: text, direct: true}
