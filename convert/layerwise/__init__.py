"""Rotate a language model, and round it to int4 one layer at a time."""
