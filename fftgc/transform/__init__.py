"""What is computed: chains of small steps, and their adjoints and inverses. Pure."""
