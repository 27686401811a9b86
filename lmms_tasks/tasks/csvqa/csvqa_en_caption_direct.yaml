include: _default_template_yaml
task: csvqa_en_caption_direct
variant: {language: en, shown: caption, direct: true}
