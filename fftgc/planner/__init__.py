"""From a transform and the layouts of its arrays to a schedule. Pure, but for the stored choices."""
