"""The streaming engine: trace the architecture once without its weights, then stream the weights through it."""
