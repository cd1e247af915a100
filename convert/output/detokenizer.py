"""Make a converted detokenizer keep an answer's markup. As converted, it drops every special token."""

from typing import Any


def drop_only(detokenizer: Any, frame: frozenset[int]) -> None:
    for node in detokenizer.get_ordered_ops():
        if node.get_type_name() == "VocabDecoder":
            _shorten_list(node.input(4), frame)
        elif node.get_type_name() == "SentencepieceDetokenizer":
            _retype_pieces(node.input(0), frame)
    detokenizer.validate_nodes_and_infer_types()


def _shorten_list(dropped: Any, frame: frozenset[int]) -> None:
    import numpy as np

    source = dropped.get_source_output().get_node()
    if source.get_type_name() == "Slice":  # by which GenAI can switch the list off; some releases fold it
        dropped = source.input(0)
    ids = dropped.get_source_output().get_node().data
    _replace(dropped, ids[np.isin(ids, list(frame))])


def _retype_pieces(serialized: Any, frame: frozenset[int]) -> None:
    import numpy as np
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    model = ModelProto.FromString(serialized.get_source_output().get_node().data.tobytes())
    for id, piece in enumerate(model.pieces):
        if piece.type == piece.CONTROL and id not in frame:
            piece.type = piece.USER_DEFINED
    _replace(serialized, np.frombuffer(model.SerializeToString(), np.uint8))


def _replace(port: Any, values: Any) -> None:
    from openvino import opset13

    port.replace_source_output(opset13.constant(values).output(0))
