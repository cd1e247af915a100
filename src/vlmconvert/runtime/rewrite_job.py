"""Try OpenVINO's paged-attention rewrite on a language model. It reads no weights."""

from pathlib import Path

from vlmconvert.core.workers import Emit


def page(xml: Path, emit: Emit) -> None:
    import openvino

    from vlmconvert.core.upstream import paged_attention_rewrite

    model = openvino.Core().read_model(xml)
    paged_attention_rewrite(model)
    model.validate_nodes_and_infer_types()
