"""The one place that uses upstream's private names. `tests/test_upstream.py` fails when one of them moves.

Every import is inside a function, since only workers may load these libraries.
"""

import ast
import contextlib
import importlib.metadata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any


def paged_attention_rewrite(model: Any) -> None:
    from openvino._offline_transformations import paged_attention_transformation

    paged_attention_transformation(model)


def skip_trace_check() -> None:
    """torch traces each submodel twice more to compare, which takes half of an export's time and most of its memory."""
    from optimum.exporters.openvino import convert

    assert callable(convert.allow_skip_tracing_check)
    convert.allow_skip_tracing_check = lambda *_: True


@contextlib.contextmanager
def model_loading_through(load: Callable[..., Any]) -> Iterator[None]:
    """Send optimum-intel's one `from_pretrained` of a model through `load(original, model_class, ...)`."""
    from transformers import PreTrainedModel

    original = PreTrainedModel.__dict__["from_pretrained"]

    def intercepted(model_class: type, *arguments: Any, **options: Any) -> Any:
        PreTrainedModel.from_pretrained = original  # a model may load parts of itself the same way
        return load(original.__get__(None, model_class), model_class, *arguments, **options)

    PreTrainedModel.from_pretrained = classmethod(intercepted)
    try:
        yield
    finally:
        PreTrainedModel.from_pretrained = original


def exportable_model_types() -> list[str]:
    """The VLM families of the installed optimum-intel, read from its source, as importing it loads torch."""
    source = importlib.metadata.distribution("optimum-intel").locate_file("optimum/exporters/openvino/utils.py")
    for statement in ast.parse(Path(str(source)).read_bytes()).body:
        if (
            isinstance(statement, ast.Assign)
            and ast.unparse(statement.targets[0]) == "MULTI_MODAL_TEXT_GENERATION_MODELS"
        ):
            return list(ast.literal_eval(statement.value))
    return []
