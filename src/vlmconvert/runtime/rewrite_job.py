"""Try OpenVINO's paged-attention rewrite on a language model. It reads no weights."""

from pathlib import Path
from typing import Never

from vlmconvert.core.worker_messages import Emit


def try_paged_attention(xml: Path, emit: Emit[Never]) -> tuple[str, ...]:
    """Return the inputs that the rewrite removes and that the graph still reads."""
    import openvino

    from vlmconvert.core.upstream import paged_attention_rewrite

    model = openvino.Core().read_model(xml)
    try:
        paged_attention_rewrite(model)
        model.validate_nodes_and_infer_types()
    except RuntimeError as error:
        # OpenVINO names them only in the text of its exception.
        _, found, undeclared = str(error).partition("undeclared parameters")
        if not found:
            raise
        return tuple(name for name in ("beam_idx", "attention_mask") if name in undeclared)
    return ()
