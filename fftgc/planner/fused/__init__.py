"""Planning for a backend that has a ``Fuser``, whose passes transform and apply their maps on the chip."""
