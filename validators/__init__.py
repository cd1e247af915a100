"""The rules that check a model directory, the engine that applies them, and their reports."""
