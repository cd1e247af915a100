"""The chat template of a build: its edits, and its length in tokens."""
