"""4-bit checkpoints in each format that Intel's AutoRound writes, against the floats that it says they stand for."""

import json
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import vlmconvert
from tests.support.files import edit_json
from tests.support.store import build_from, python, toolchain_of
from vlmconvert.core.toolchains import with_peft

pytestmark = pytest.mark.slow
FAMILY = "idefics3"
PINS = (
    *("auto-round==0.16.1", "py-cpuinfo==9.0.0", "threadpoolctl==3.8.0"),
    *("pydantic==2.14.4", "pydantic-core==2.50.5", "annotated-types==0.8.0", "typing-inspection==0.4.5"),
)
QUANTIZE = """
import os, sys, unittest.mock, torch, transformers as t
sys.modules["datasets"] = unittest.mock.MagicMock(__spec__=t.__spec__)  # rounding to nearest takes no samples
from auto_round import AutoRound

source, to, form, symmetric, group_size = sys.argv[1:]
os.makedirs(to)
os.chdir(to)
processor = t.AutoProcessor.from_pretrained(source)
for name, form in (("packed", form), ("fake", "fake")):
    model = t.AutoModelForImageTextToText.from_pretrained(source, dtype=torch.float16)
    how = {"bits": 4, "group_size": int(group_size), "sym": symmetric == "True", "iters": 0, "disable_opt_rtn": True}
    how["ignore_layers"] = "layers.1.mlp.down_proj"
    how["amp"] = False  # or it works in bf16 on some CPUs, and then saves the source's floats over the rounded ones
    AutoRound(model, tokenizer=processor.tokenizer, processor=processor, **how).quantize_and_save(name, format=form)
"""
AWQ = ("auto_awq", False, 32)
GPTQ = ("auto_gptq", True, 64)
AUTO_ROUND = ("auto_round", True, 64)
LAYER = "model.text_model.layers.0.mlp.up_proj"


def quantized(store, form, symmetric, group_size):
    """The packed checkpoint, and one with the same rounded weights as floats."""
    toolchain = with_peft(toolchain_of(FAMILY))
    toolchain = replace(toolchain, pins=tuple(sorted((*toolchain.pins, *PINS))))
    folder = store.once(
        f"{form.replace(':', '-')}-{symmetric}-{group_size}",
        lambda to: python(toolchain, "-c", QUANTIZE, store.checkpoint(FAMILY), to, form, symmetric, group_size),
        by_vlmconvert=False,
        script=QUANTIZE,
    )
    return [next((folder / name).rglob("config.json")).parent for name in ("packed", "fake")]


def matrices_in(folder):
    """Each weight of the language graph as OpenVINO decompresses it, with the type that it is stored in."""
    import openvino

    model = openvino.Core().read_model(folder / "openvino_language_model.xml")
    found = {}
    for product in (node for node in model.get_ops() if node.get_type_name() == "MatMul"):
        constant = product.input_value(1).get_node()
        while constant.get_type_name() in ("Convert", "Reshape", "Multiply", "Subtract"):
            constant = constant.input_value(0).get_node()
        if ".layers." in constant.get_friendly_name() and constant.get_type_name() == "Constant":
            weight = openvino.Model([openvino.opset13.convert(product.input_value(1), "f32")], [])
            values = openvino.compile_model(weight, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})([])[0]
            found[constant.get_friendly_name().partition(".layers.")[2]] = constant.get_element_type(), values
    return found


def expected_matrices(floats):
    tensors = load_file(floats / "model.safetensors")
    own = {name: values for name, values in tensors.items() if "text_model.layers." in name and values.ndim == 2}
    return {name.partition(".layers.")[2]: values for name, values in own.items()}


@pytest.mark.parametrize(
    "how",
    [
        *(AWQ, GPTQ, ("auto_gptq", False, 32), ("auto_gptq", True, -1)),
        *(AUTO_ROUND, ("auto_round", False, 32), ("auto_round:gptqmodel", False, 32)),
    ],
    ids=str,
)
def test_every_layer_keeps_its_values_and_a_spared_one_its_floats(store, tmp_path, how):
    packed, floats = quantized(store, *how)

    built = build_from(packed, tmp_path / "out")

    found = matrices_in(built.directory)
    expected = expected_matrices(floats)
    assert found.keys() == expected.keys()
    assert [name for name, (stored_as, _) in found.items() if stored_as.bitwidth != 4] == ["1.mlp.down_proj.weight"]
    for name, (_, values) in found.items():
        np.testing.assert_allclose(values, expected[name], rtol=2e-3, err_msg=name)  # a product is rounded to fp16
    assert built.report.findings == ()
    assert "quantization_config" not in json.loads((built.directory / "config.json").read_text())


@pytest.mark.parametrize("how", [AWQ, GPTQ], ids=str)
def test_a_float_build_is_unpacked_and_the_quality_check_says_what_it_compared_with(store, tmp_path, how):
    packed, floats = quantized(store, *how)

    built = build_from(packed, tmp_path / "out", {"submodels.language.weights": "fp16"}, checks="quality")

    expected = expected_matrices(floats)
    for name, (_, values) in matrices_in(built.directory).items():
        np.testing.assert_allclose(values, expected.pop(name), rtol=2e-3, err_msg=name)
    assert not expected
    assert built.report.quality.kl < 0.01
    assert "as vlmconvert unpacked them" in built.report.quality.reference


@pytest.mark.parametrize(
    ("overrides", "says"),
    [
        ({"submodels.language.group_size": 64}, r"group_size.*\(AWQ, int4 asymmetric group 32\)"),
        ({"submodels.language.weights": "nf4"}, "not rounded again"),
        ({"submodels.language.layerwise": True}, "not rounded again"),
        ({"submodels.language": {"weights": "int8", "rotate": True}}, "not rounded again"),
        ({"submodels.vision_embeddings.weights": "auto"}, "not rounded again"),
        ({"target.device": "npu"}, "The NPU takes symmetric weights"),
        ({"source.adapter": "."}, "An adapter cannot be merged"),
    ],
)
def test_a_recipe_that_would_change_the_values_is_refused(store, tmp_path, overrides, says):
    with pytest.raises(vlmconvert.UsageError, match=says):
        build_from(quantized(store, *AWQ)[0], tmp_path / "out", overrides, dry_run=True)


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"bits": 8}, "it has 8 bits"),
        ({"desc_act": True}, "desc_act"),
        ({"checkpoint_format": "marlin"}, "marlin kernel"),
        ({"group_size": 32}, "do not fit the bits and the group_size"),
        ({"group_size": "64"}, "its group_size is"),
    ],
)
def test_a_form_that_openvino_cannot_hold_is_refused_by_its_cause(store, copy_of, tmp_path, settings, says):
    source = copy_of(quantized(store, *GPTQ)[0])
    stated = json.loads((source / "config.json").read_text())["quantization_config"]
    edit_json(source / "config.json", quantization_config=stated | settings)

    with pytest.raises(vlmconvert.UsageError, match=says):
        build_from(source, tmp_path / "out", dry_run=True)


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"packing_format": "auto_round:llm_compressor"}, "its packing_format is auto_round:llm_compressor"),
        ({"packing_format": None}, "its packing_format is not stated"),
        ({"data_type": "mx_fp"}, "its data_type is mx_fp"),
        ({"act_bits": 8}, "its activations have 8 bits"),
        ({"rotation_config": {"block_size": 32}}, "with its rotation_config"),
        ({"extra_config": {LAYER: {"bits": 8}}}, f"extra_config for {LAYER}, it has 8 bits"),
        ({"extra_config": {LAYER: {"group_size": 32}}}, rf"extra_config for {LAYER}, .*group 32\) than the rest"),
        ({"extra_config": {LAYER: {"sym": False}}}, rf"extra_config for {LAYER}, .*asymmetric"),
        ({"extra_config": [LAYER]}, "its extra_config does not give settings"),
    ],
)
def test_what_autoround_can_write_and_we_cannot_read_is_refused_by_name(store, copy_of, tmp_path, settings, says):
    source = copy_of(quantized(store, *AUTO_ROUND)[0])
    stated = json.loads((source / "config.json").read_text())["quantization_config"]
    edit_json(source / "config.json", quantization_config=stated | settings)

    with pytest.raises(vlmconvert.UsageError, match=says):
        build_from(source, tmp_path / "out", dry_run=True)


@pytest.mark.parametrize(("part", "says"), [("g_idx", "not neighbours"), ("qzeros", "symmetric")])
def test_values_that_belie_the_config_stop_the_build(store, copy_of, tmp_path, part, says):
    source = copy_of(quantized(store, *GPTQ)[0])
    tensors = load_file(source / "model.safetensors")
    tensors[f"{LAYER}.{part}"] = 1 - tensors[f"{LAYER}.{part}"]
    save_file(tensors, source / "model.safetensors")

    with pytest.raises(vlmconvert.VlmconvertError, match=says):
        build_from(source, tmp_path / "out")
