"""Small seeded checkpoints, one module per family, each with a `create(folder)`."""
