"""A LoRA adapter, resolved from its headers into a change for each tensor of the model."""
