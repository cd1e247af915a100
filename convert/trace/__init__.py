"""Turn a checkpoint into graphs through optimum-intel, with its weights or without them."""
