"""The exporter for any VLM of transformers, with no code for a family. Only workers import its torch code."""
