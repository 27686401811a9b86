"""Benchmarks of many turns: environments, their journal, and the loop that plays them. None of it needs lmms-eval."""
