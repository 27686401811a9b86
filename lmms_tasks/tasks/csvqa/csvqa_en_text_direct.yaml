include: _default_template_yaml
task: csvqa_en_text_direct
variant: {language: en, shown: text, direct: true}
