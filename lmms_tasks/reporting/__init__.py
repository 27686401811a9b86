"""The HTML report, and `table`'s formats. They know a benchmark only through `Benchmark` and `Display`."""

TEXT_MB = 20.0
"""How much the samples' texts may add to a report, unless the user says otherwise."""
PICTURE_MB = 40.0
FILE_MB = 47.0
"""The size in megabytes within which pictures keep the samples, by default."""
