"""One adapter for each array library."""
