"""Measure how far a model's answers are from its source's, and win accuracy back."""
