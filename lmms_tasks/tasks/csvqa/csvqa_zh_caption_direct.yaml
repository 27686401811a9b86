include: _default_template_yaml
task: csvqa_zh_caption_direct
variant: {language: zh, shown: caption, direct: true}
