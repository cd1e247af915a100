"""The graphs of a directory that go to the NPU, and what makes one compile like another."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.families import Role, Submodel
from vlmconvert.ir.graph import Constant, Graph, constant_of
from vlmconvert.ir.scan import read_at
from vlmconvert.ir.weights import weights_of
from vlmconvert.kinds import BOOLEAN, F16, F32, I32, I64, Npu
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.properties import Properties
from vlmconvert.modeldir.static_set import has_static_graphs, static_files, static_submodels
from vlmconvert.runtime.compiler import settings
from vlmconvert.runtime.compiler.model import Compiler, CompilerKind, Verdict

_SMALL_CONSTANT = 64
_WHERE_AND_NAMES = ("offset", "output_names")


@dataclass(frozen=True)
class NpuGraph:
    file: str
    submodel: Submodel
    properties: Properties
    is_needed: bool
    """False for a static graph where the target is GenAI, which makes its own."""

    def properties_for(self, compiler: Compiler, npu: Npu) -> Properties:
        return (
            self.properties if compiler.kind is CompilerKind.DEVICE else settings.without_device(self.properties, npu)
        )


@dataclass(frozen=True)
class Attempt:
    """One graph compiled for one generation."""

    graph: NpuGraph
    npu: Npu
    compiler: Compiler
    verdict: Verdict
    is_cached: bool = False
    failure: WorkerFailure | None = None
    """If the compiler did not finish."""


def npu_graphs(model: Model) -> list[NpuGraph]:
    graphs = []
    family = model.family
    genai = model.target.genai
    if genai:
        language = family.submodel(Role.LANGUAGE)
        graphs.append(NpuGraph(language.xml, language, settings.language_model(family, model.target), is_needed=True))
    static = static_submodels(model.directory, model.submodels) if has_static_graphs(model.directory) else ()
    for submodel in map(family.submodel, static):
        files = [file for file in static_files(submodel) if file in model.directory.sizes] or [submodel.xml]
        graphs += [NpuGraph(file, submodel, settings.static_graph(family, submodel), not genai) for file in files]
    return graphs


def fingerprint(graph: Graph, weights: Path) -> str:
    """A hash that a fine-tune shares with its base: of the layers and their wiring, without names or learned values.

    Shapes, indices and scalars count by value. So does whether scales are zero, negative or equal, as a precaution.
    """
    digest = hashlib.sha256(json.dumps([graph.edges, graph.info.get("nncf/weight_compression/group_size")]).encode())
    with weights.open("rb") as file:
        for layer in graph.layers.values():
            data = {key: value for key, value in layer.data.items() if key not in _WHERE_AND_NAMES}
            digest.update(json.dumps([layer.id, layer.type, data]).encode())
            if layer.type == "Const" and _counts_by_value(constant := constant_of(layer)):
                digest.update(read_at(file, constant.offset, constant.size))
        for weight in weights_of(graph):
            if (scale := weight.scale) and scale.type in (F16, F32):
                values = np.frombuffer(read_at(file, scale.offset, scale.size), f"<f{scale.type.bits // 8}")
                traits = [(values == 0).any(), (values < 0).any(), (values == values[0]).all()]
                digest.update(bytes(map(bool, traits)))
    return digest.hexdigest()


def _counts_by_value(constant: Constant) -> bool:
    return constant.size <= _SMALL_CONSTANT or constant.type in (I32, I64, BOOLEAN)
