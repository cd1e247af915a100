"""A checkpoint in transformers' own classes and in f32, of which only the layer at work is in memory."""

import functools
from pathlib import Path
from typing import Any

import safetensors
import torch
import transformers

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.families import plain_name

_WIDENED_AT_ONCE = 1 << 20
Place = tuple[Path, str]
"""A file, and a name in it."""


def load_streamed(folder: Path) -> Any:
    def without_values(module: Any, name: str, parameter: Any) -> Any:
        return parameter if parameter.is_meta else torch.nn.Parameter(parameter.to("meta"), requires_grad=False)

    # Unlike a meta device for everything, this leaves the buffers that the classes compute.
    with torch.nn.modules.module.register_module_parameter_registration_hook(without_values):
        config = transformers.AutoConfig.from_pretrained(folder)
        model = transformers.AutoModelForImageTextToText.from_config(config, torch_dtype=torch.float32).eval()
    places = _places(folder)
    table = model.get_input_embeddings()
    head = model.get_output_embeddings()
    names = {module: name for name, module in model.named_modules()}
    places.setdefault(plain_name(f"{names[head]}.weight"), places[plain_name(f"{names[table]}.weight")])
    for module, prefix in names.items():
        for name, parameter in list(module.named_parameters(recurse=False)):
            place = places.get(plain_name(f"{prefix}.{name}"))
            if place is None:
                raise VlmconvertError(f"The checkpoint lacks {prefix}.{name}.", "Save the whole model again.")
            is_streamed = name == "weight" and (module is table or isinstance(module, torch.nn.Linear))
            # NaN, so that code which goes round the layer cannot go unnoticed.
            values = torch.tensor(torch.nan).expand(parameter.shape) if is_streamed else _mapped(place).float().clone()
            setattr(module, name, torch.nn.Parameter(values, requires_grad=False))
            if is_streamed and module is table:
                module.padding_idx = None
                module.register_forward_pre_hook(functools.partial(_fetch_rows, place))
            elif is_streamed:
                module.forward = functools.partial(_linear, module, place)
    return model


def _places(folder: Path) -> dict[str, Place]:
    places: dict[str, Place] = {}
    for path in folder.glob("*.safetensors"):
        with safetensors.safe_open(path, "pt") as file:
            places |= {plain_name(name): (path, name) for name in file.keys()}  # noqa: SIM118
    return places


def _mapped(place: Place) -> Any:
    with safetensors.safe_open(place[0], "pt") as file:
        return file.get_tensor(place[1])


def _linear(layer: Any, place: Place, inputs: Any) -> Any:
    blocks = _mapped(place).split(max(64, _WIDENED_AT_ONCE // layer.in_features))
    outputs = torch.cat([inputs @ block.float().T for block in blocks], -1)
    return outputs if layer.bias is None else outputs + layer.bias


def _fetch_rows(place: Place, table: Any, arguments: tuple[Any, ...]) -> tuple[Any]:
    """Give the table only the rows that are looked up, and number the tokens to match."""
    ids, renumbered = arguments[0].unique(return_inverse=True)
    table.weight.data = _mapped(place)[ids].float()
    return (renumbered,)
