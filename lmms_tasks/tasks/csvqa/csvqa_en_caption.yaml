include: _default_template_yaml
task: csvqa_en_caption
variant: {language: en, shown: caption, direct: false}
