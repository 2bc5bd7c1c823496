"""Plans: a direction and a scale over a shared descriptor, and how a call reaches a backend."""
