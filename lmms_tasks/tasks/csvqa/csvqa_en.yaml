include: _default_template_yaml
task: csvqa_en
variant: {language: en, shown: image, direct: false}
