"""The full speed suite: ``python -m benchmarks.speed --device host --output DIR``."""
