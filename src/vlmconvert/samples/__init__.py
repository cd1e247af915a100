"""Prompts with their images: the probes that score a model, and the samples that calibrate it."""
