"""Graphs made from four traced layers, against those of the optimum engine, which traces every layer."""

import re

import numpy as np
import openvino
import pytest
from openvino import opset13

from tests.support.files import hashes
from tests.support.store import ROOT, build_from, everywhere, python, toolchain_of
from vlmconvert.convert.export import shallow
from vlmconvert.convert.export import weightless as stream
from vlmconvert.convert.export.repeating import Irregular, Stack, repeat_layers
from vlmconvert.convert.export.weightless_job import trace_weightless
from vlmconvert.convert.skeleton.hollow import read_hollow, save_hollow
from vlmconvert.convert.skeleton.model import Binding
from vlmconvert.core import cache_entries

# OpenVINO sorts its states by name, which puts layer 10 before layer 2.
DEEPEN = """
import pathlib, sys, transformers
from tests.checkpoints import common
common.DECODER["num_hidden_layers"] = 12
{change}
from tests.checkpoints.{family} import create
create(pathlib.Path(sys.argv[1]))
"""
DEEP_BLOCKS = """
Config = transformers.{0}
transformers.{0} = lambda vision_config, **rest: Config(vision_config=vision_config | {{"depth": 6}}, **rest)
"""
DECODER_OF = "import functools; transformers.LlamaConfig = functools.partial(transformers.{}, head_dim=32, {})"
SLIDING = "use_sliding_window=True, sliding_window=16, max_window_layers=6"
CHECKPOINTS = {
    "qwen2_vl": ("qwen2_vl", DEEP_BLOCKS.format("Qwen2VLConfig")),
    "qwen2_5_vl": ("qwen2_5_vl", DEEP_BLOCKS.format("Qwen2_5_VLConfig")),
    "smolvlm": ("smolvlm", ""),
    "internvl_chat": ("internvl_chat", ""),
    "minicpmv": ("minicpmv", ""),
    "mistral": ("llava", DECODER_OF.format("MistralConfig", "")),
    "qwen3": ("llava", DECODER_OF.format("Qwen3Config", "")),
    "sliding": ("llava", DECODER_OF.format("Qwen3Config", SLIDING)),
}
REPEATED = {
    "qwen2_vl": {"Qwen2VLTextModel": 12, "Qwen2VisionTransformerPretrainedModel": 6},
    "qwen2_5_vl": {"Qwen2_5_VLTextModel": 12},
    "smolvlm": {"LlamaModel": 12},
    "internvl_chat": {"Qwen2Model": 12},
    "minicpmv": {"Qwen2Model": 12},
    "mistral": {"MistralModel": 12},
    "qwen3": {"Qwen3Model": 12},
    "sliding": {},
}


@pytest.fixture
def both_builds(store, tmp_path, monkeypatch):
    """The log of a streamed build, which has been compared with the optimum engine's."""

    def build(name, language="fp16"):
        family, change = CHECKPOINTS[name]
        script = DEEPEN.format(family=family, change=change)
        source = store.once(
            f"deep-{name}",
            lambda to: python(toolchain_of(family), "-c", script, to),
            by_vlmconvert=False,
            script=script,
        )
        overrides = everywhere(family, "fp16") | {"submodels.language.weights": language}
        expected = build_from(source, tmp_path / "optimum", overrides, checks="static", engine="optimum").directory
        monkeypatch.setattr(cache_entries, "restore", lambda *_: False)
        monkeypatch.setattr(cache_entries, "store", lambda *_: None)

        built = build_from(source, tmp_path / "stream", overrides, checks="static", engine="stream")

        for pattern in ("*.bin", "config.json"):
            assert hashes(built.directory, pattern) == hashes(expected, pattern)
        for xml in expected.glob("*_model.xml"):
            ours, theirs = map(openvino.Core().read_model, (built.directory / xml.name, xml))
            assert nodes_of(ours) == nodes_of(theirs)
        return built.log.read_text("utf-8")

    return build


def nodes_of(model):
    """Names are left out where they are only a running number."""
    nodes = model.get_ordered_ops()
    places = {node.get_instance_id(): place for place, node in enumerate(nodes)}
    return [
        (
            node.get_type_name(),
            node.get_friendly_name() if "__module" in node.get_friendly_name() else "",
            {} if node.get_type_name() == "Constant" else str(node.get_attributes()),
            [(places[source.get_node().get_instance_id()], source.get_index()) for source in node.input_values()],
            [(str(output.get_element_type()), str(output.get_partial_shape())) for output in node.outputs()],
        )
        for node in nodes
    ]


def test_every_class_whose_layers_are_repeated_has_a_case():
    assert {name for classes in REPEATED.values() for name in classes} == set(shallow.LAYER_LISTS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "language"),
    [("qwen2_vl", "int4"), *((name, "fp16") for name in CHECKPOINTS)],
)
def test_repeated_layers_give_the_graph_and_the_weights_of_a_whole_trace(both_builds, name, language):
    log = both_builds(name, language)

    assert sorted(map(int, re.findall(r"Traced 4 of the (\d+) equal layers", log))) == sorted(REPEATED[name].values())


def trace_trusting_windowed_blocks(request, emit):
    shallow.LAYER_LISTS["Qwen2_5_VisionTransformerPretrainedModel"] = "blocks"
    return trace_weightless(request, emit)


@pytest.mark.slow
def test_layers_whose_graphs_differ_are_all_traced(both_builds, monkeypatch):
    """This encoder's second block sees the whole image, and its third a window."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(stream, "trace_weightless", trace_trusting_windowed_blocks)

    assert "Tracing every layer, because" in both_builds("qwen2_5_vl")


def chain(xml, depth, step):
    """A skeleton in which `step(number, results so far, weight)` is a layer."""
    results = [parameter := opset13.parameter([1, 2], np.float32)]
    weights = []
    for number in range(depth):
        weight = opset13.constant(np.ones((2, 2), np.float32), name=f"layers.{number}.weight")
        weights.append((weight, Binding(f"w{number}")))
        results.append(step(number, results, weight))
    return save_hollow(openvino.Model([results[-1]], [parameter]), weights, xml)


def times(values, weight, transposed=False):
    return opset13.matmul(values, weight, False, transposed)


def residual(_, results, weight):
    return times(results[-1], weight) + results[-1]


STACK = Stack("layers", [[f"w{number}"] for number in range(7)])


def test_each_added_layer_reads_the_one_before_and_its_own_weight(tmp_path):
    repeated = repeat_layers(chain(tmp_path / "short.xml", 4, residual), [STACK])

    assert nodes_of(read_hollow(repeated)[0]) == nodes_of(read_hollow(chain(tmp_path / "whole.xml", 7, residual))[0])
    assert [(slot.name, repeated.bindings[slot.id].tensor) for slot in repeated.slots()] == [
        (f"layers.{number}.weight", f"w{number}") for number in range(7)
    ]


@pytest.mark.parametrize(
    "step",
    [
        pytest.param(lambda n, results, w: times(results[-1], w) * np.full(1, n, np.float32), id="a factor by depth"),
        pytest.param(lambda n, results, w: times(results[-1], w, n == 2), id="another attribute"),
        pytest.param(lambda n, results, w: times(opset13.relu(results[-1]) if n == 2 else results[-1], w), id="a node"),
        pytest.param(lambda n, results, w: times(results[-1], w) + results[max(0, n - 1)], id="two layers back"),
        pytest.param(lambda n, results, w: times(results[-1], w) + results[2 if n == 3 else n], id="read at the end"),
    ],
)
def test_layers_that_differ_are_never_repeated(tmp_path, step):
    with pytest.raises(Irregular):
        repeat_layers(chain(tmp_path / "short.xml", 4, step), [STACK])
