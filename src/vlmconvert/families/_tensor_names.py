"""The name of a tensor, whichever release of transformers or trainer wrote it."""

TRAINER_WRAPPERS = {"module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
_WRAPPERS = {*TRAINER_WRAPPERS, "base_model", "model", "language_model", "llm", "vision_model"}


def plain_name(name: str) -> str:
    """The name without the parts that only wrap a model, which are what releases and trainers rename."""
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)
