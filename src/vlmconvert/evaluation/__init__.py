"""Score a model's answers against those of its source."""
