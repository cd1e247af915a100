"""The two ways from a checkpoint to compressed graphs: streaming, and loading the whole model."""
