"""The plan that users hold, and its stored form."""
