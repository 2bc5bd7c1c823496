"""Memory under pressure: ``python -m benchmarks.memory --device host --output DIR``."""
