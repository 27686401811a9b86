"""The HTML report. It knows benchmarks only through `Benchmark`."""

PICTURE_MB = 40.0
"""How much pictures may add to a report, unless the user says otherwise."""
