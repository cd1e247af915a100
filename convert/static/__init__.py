"""Make graphs with fixed shapes, which read the weights of the dynamic ones."""
