include: _default_template_yaml
task: csvqa_en_direct
variant: {language: en, shown: image, direct: true}
