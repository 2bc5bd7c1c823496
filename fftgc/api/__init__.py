"""The public functions. Each checks the types of its arguments and names a recipe."""
