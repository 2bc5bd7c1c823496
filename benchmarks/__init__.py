"""Benchmarks that are too long to ship in the package."""
