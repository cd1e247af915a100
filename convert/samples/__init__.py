"""Prompts with their pictures: the probes that score a model, and the samples that calibrate it."""
