"""One folder a benchmark. Nothing lists them: a folder with a `benchmark.py` is found."""
