"""From shapes, strides and dims to passes. Pure functions only."""
