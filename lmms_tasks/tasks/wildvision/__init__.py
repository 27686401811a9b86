"""WildVision-Bench: a judge compares each answer with a baseline model's."""
