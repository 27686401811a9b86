include: _default_template_yaml
task: csvqa_en_text
variant: {language: en, shown: text, direct: false}
