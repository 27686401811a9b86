"""What the `lmms-tasks` command does, as functions."""
