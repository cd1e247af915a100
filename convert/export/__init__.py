"""Turn a checkpoint into skeletons through optimum-intel, with its weights or without them."""
