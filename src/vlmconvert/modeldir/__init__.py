"""A model directory: its files, its settings as each runtime reads them, and its target."""
