"""Let a model's own code be traced for every size. It would turn sizes into Python's numbers, which a trace freezes."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import torch


@contextlib.contextmanager
def sizes_as_tensors() -> Iterator[None]:
    """For a trace with one image, in which a loop over the images runs once."""
    tolist = torch.Tensor.tolist
    item = torch.Tensor.item
    split = torch.Tensor.split
    squeeze = torch.Tensor.squeeze

    def is_size(tensor: torch.Tensor) -> bool:
        return tensor.dtype in (torch.int64, torch.int32) and torch.jit.is_tracing()

    def as_list(tensor: torch.Tensor) -> Any:
        if not is_size(tensor):
            return tolist(tensor)
        return [as_list(tensor[index]) for index in range(tensor.shape[0])] if tensor.ndim else tensor

    def split_unless_one(tensor: torch.Tensor, sizes: Any, dim: int = 0) -> Any:
        return (tensor,) if isinstance(sizes, list | tuple) and len(sizes) == 1 else split(tensor, sizes, dim)

    def squeeze_if_one(tensor: torch.Tensor, *dim: Any, **options: Any) -> Any:
        """OpenVINO would conclude that the axis has one element."""
        return tensor if dim and int(tensor.shape[dim[0]]) != 1 else squeeze(tensor, *dim, **options)

    with (
        patch.object(torch.Tensor, "squeeze", squeeze_if_one),
        patch.object(torch, "full", _without_bools(torch.full)),
        patch.object(torch.Tensor, "__eq__", _without_bools(torch.Tensor.__eq__)),
        patch.object(torch.Tensor, "tolist", as_list),
        patch.object(torch.Tensor, "item", lambda tensor: tensor.reshape(()) if is_size(tensor) else item(tensor)),
        patch.object(torch.Tensor, "split", split_unless_one),
        patch.object(torch, "split", split_unless_one),
        patch.object(torch.Tensor, "repeat_interleave", _repeating(torch.Tensor.repeat_interleave)),
        patch.object(torch, "repeat_interleave", _repeating(torch.repeat_interleave)),
    ):
        yield


@contextlib.contextmanager
def without_padding() -> Iterator[None]:
    """A model drops the tiles that only pad a batch. There are none, so the graph need not look for them."""
    select = torch.Tensor.__getitem__

    def all_or_selected(tensor: torch.Tensor, index: Any) -> Any:
        takes_all = torch.is_tensor(index) and index.dtype == torch.bool and index.ndim and bool(index.all())
        return tensor.flatten(0, index.ndim - 1) if takes_all else select(tensor, index)

    with patch.object(torch.Tensor, "__getitem__", all_or_selected):
        yield


def _without_bools(original: Callable[..., Any]) -> Callable[..., Any]:
    """A trace has no form of this function that takes one."""

    def call(*arguments: Any, **options: Any) -> Any:
        return original(*(int(each) if type(each) is bool else each for each in arguments), **options)

    return call


def _repeating(original: Callable[..., Any]) -> Callable[..., Any]:
    """OpenVINO converts this function only with one count for all elements."""

    def repeat(values: torch.Tensor, repeats: Any, dim: int | None = None, **options: Any) -> Any:
        if not torch.is_tensor(repeats) or not repeats.ndim:
            return original(values, repeats, dim, **options)
        return values.index_select(dim or 0, owners(repeats.cumsum(0), repeats.sum()))

    return repeat


def owners(ends: torch.Tensor, total: Any) -> torch.Tensor:
    """For each of `total` elements, the number of the stretch that it lies in."""
    return (torch.arange(total)[:, None] >= ends).long().sum(1)


def places_of(is_chosen: torch.Tensor) -> torch.Tensor:
    """As `nonzero`, for which the GPU plugin has no kernel on some devices."""
    count = is_chosen.long().sum(0)
    slots = torch.where(is_chosen, is_chosen.long().cumsum(0) - 1, count)
    return torch.arange(count + 1).scatter(0, slots, torch.arange(is_chosen.shape[0]))[:-1]


@contextlib.contextmanager
def functions_replaced(**replacements: Callable[..., Any]) -> Iterator[None]:
    """In every model's module that has imported or defined them."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("transformers.models.")]
    with contextlib.ExitStack() as stack:
        for name, replacement in replacements.items():
            for module in (module for module in modules if name in vars(module)):
                stack.enter_context(patch.object(module, name, replacement))
        yield


def use_implementation(modules: Any, setting: str, name: str) -> None:
    """transformers' own way checks the name against the libraries that are installed."""
    for module in modules:
        if config := getattr(module, "config", None):
            setattr(config, f"_{setting}_implementation_internal", name)


def spread(states: torch.Tensor, heads: int) -> torch.Tensor:
    """Give each head of the queries its keys or values, in the steps that OpenVINO's plugins look for."""
    groups = heads // int(states.shape[1])
    if groups == 1:
        return states
    batch, own_heads, length, width = states.shape
    expanded = states[:, :, None].expand(batch, own_heads, groups, length, width)
    return expanded.reshape(batch, own_heads * groups, length, width)


class Call(torch.nn.Module):  # type: ignore[misc]
    """Makes a function of these modules one that can be converted, with their names on its constants."""

    def __init__(self, function: Callable[..., Any], **modules: torch.nn.Module) -> None:
        super().__init__()
        self._function = function
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self._function(*inputs)


def converted(call: Call, examples: list[torch.Tensor], shapes: list[Any]) -> Any:
    import openvino
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder

    decoder = TorchScriptPythonDecoder(
        call.eval(), example_input=tuple(examples), skip_freeze=True, trace_kwargs={"check_trace": False}
    )
    types = (openvino.Type(example.numpy().dtype) for example in examples)
    ports = list(zip(map(openvino.PartialShape, shapes), types, strict=True))
    return openvino.convert_model(decoder, example_input=tuple(examples), input=ports)


def named(node: Any, name: str) -> Any:
    node.set_friendly_name(name)
    node.output(0).get_tensor().set_names({name})
    return node
