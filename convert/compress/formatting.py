"""Bring a skeleton to a weight format. NNCF chooses layers and formats and edits the graph, but computes nothing."""

import math
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vlmconvert.core import upstream_nncf
from vlmconvert.core.repository import read_range
from vlmconvert.ir.floats import Array, untouched_zeros
from vlmconvert.ir.retype import retype
from vlmconvert.ir.weights import CODEBOOK_INDICES, parameter_name
from vlmconvert.kinds import FLOAT_FORMATS, QUANTIZED, WeightFormat

from ..plan.compression import SubmodelPlan
from ..skeleton.model import Binding, Part, Skeleton
from ..skeleton.reader import WeightReader
from .quantizing import quantize
from .writer import converted

_PARTS: dict[str, Part] = {"/scale": "scale", "/zero_point": "zero_point"}


def formatted(traced: Skeleton, plan: SubmodelPlan, reader: WeightReader, xml: Path) -> Skeleton:
    """The weights are read only for a ratio below 1, which ranks the layers by them."""
    if plan.compression.weights in QUANTIZED:
        return _quantized(traced, plan, reader, xml)
    shutil.copyfile(traced.literals, xml.with_suffix(".bin"))
    if plan.compression.weights == WeightFormat.STORED:
        shutil.copyfile(traced.xml, xml)
    else:
        changed = retype(traced.xml, xml, FLOAT_FORMATS[plan.compression.weights])
        _convert_literals(traced, Skeleton(xml, {}), set(changed) - traced.bindings.keys())
    return Skeleton(xml, traced.bindings)


def _convert_literals(traced: Skeleton, retyped: Skeleton, ids: set[str]) -> None:
    """Append the weights that were traced with their values, in the type that the graph now declares."""
    before = {slot.id: slot for slot in traced.slots()}
    offsets = []
    with retyped.literals.open("ab") as file:
        for slot in retyped.slots():
            offsets.append(file.tell() if slot.id in ids else slot.offset)
            if slot.id in ids:
                old = before[slot.id]
                stored = np.frombuffer(read_range(traced.literals, old.offset, old.size), old.type.storage)
                file.write(converted(stored, old.type, slot.type, parameter_name(slot.name)).data)
    retyped.xml.write_bytes(retyped.text_with(offsets).encode())


def _quantized(traced: Skeleton, plan: SubmodelPlan, reader: WeightReader, xml: Path) -> Skeleton:
    from ..skeleton.hollow import constants_of, read_hollow, save_hollow

    model, _memory, addresses = read_hollow(traced)
    by_name = {slot.name: traced.bindings[slot.id] for slot in traced.slots() if slot.id in traced.bindings}
    largest = max((math.prod(constant.shape) for constant in constants_of(model)), default=0)
    zeros = untouched_zeros(2 * largest)

    def pieces_of(address: int, shape: tuple[int, ...], axes: tuple[int, ...]) -> Iterator[Array] | None:
        return reader.pieces(addresses[address], shape, axes) if address in addresses else None

    with upstream_nncf.formatting(addresses, zeros, pieces_of):
        model = quantize(model, plan)

    # A constant that NNCF has added without a name has a running number, which may also be a traced weight's name.
    named_last = sorted(constants_of(model), key=lambda constant: constant.get_friendly_name() != constant.get_name())
    constants = {constant.get_friendly_name(): constant for constant in named_last}
    weights: list[tuple[Any, Binding]] = []
    for name in by_name.keys() & constants.keys():
        parts = {part: constants[name + suffix] for suffix, part in _PARTS.items() if name + suffix in constants}
        if not parts:
            weights.append((constants[name], by_name[name]))
            continue
        in_codebook = name + CODEBOOK_INDICES in constants
        values = name + CODEBOOK_INDICES if in_codebook else name
        binding = replace(by_name[name], weight=values, in_codebook=in_codebook)
        weights.append((constants[values], replace(binding, part="values")))
        weights += [(constant, replace(binding, part=part, join=None)) for part, constant in parts.items()]
    assert by_name.keys() <= constants.keys(), "NNCF has changed how it names a compressed weight"
    return save_hollow(model, weights, xml)
