"""A benchmark as a folder for lmms-eval's own `tasks/`, generated from our source."""
