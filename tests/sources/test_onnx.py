import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import vlmconvert
from tests.support.runtime import observe
from tests.support.store import build_from, everywhere
from vlmconvert.convert.collection.freshness import inputs_of
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.reading import load_recipe

ENCODER = """
import os
class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = model.model
    def forward(self, pixels):
        return torch.stack(self.model.get_image_features(pixels))
os.mkdir(to)
options = {"input_names": ["images"], "opset_version": 17, "dynamo": False}
torch.onnx.export(Encoder(), torch.zeros(1, 3, 56, 56), to + "/vision.onnx", **options)
"""


@pytest.mark.slow
def test_an_onnx_encoder_gives_the_tokens_of_the_traced_one(store, tmp_path):
    encoder = store.resaved("llava", "onnx", ENCODER) / "vision.onnx"
    overrides = everywhere("llava", "fp16") | {"submodels.vision_embeddings.onnx": str(encoder)}

    built = build_from(store.export("llava"), tmp_path / "out", overrides).directory

    assert observe(built, "llava", tokens=20)["tokens"] == observe(store.export("llava"), "llava", tokens=20)["tokens"]
    assert 'name="images"' in (built / "openvino_vision_embeddings_model.xml").read_text()
    assert str(encoder.parent) not in (built / "vlmconvert.json").read_text()


def table(path, *, width=128, opset=17, domain="", ids=("batch", "length"), external=False):
    values = numpy_helper.from_array(np.random.default_rng(0).standard_normal((512, width), np.float32), "table")
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "ids"], ["rows"], domain=domain)],
        "embeddings",
        [helper.make_tensor_value_info("ids", TensorProto.INT32, ids)],
        [helper.make_tensor_value_info("rows", TensorProto.FLOAT, [*ids, width])],
        [values],
    )
    opsets = [helper.make_opsetid("", opset), *([helper.make_opsetid(domain, 1)] if domain else [])]
    onnx.save(
        helper.make_model(graph, opset_imports=opsets, ir_version=8),
        path,
        save_as_external_data=external,
        location="table.data",
    )
    return path


@pytest.mark.slow
def test_external_data_is_read_ports_are_mapped_and_weights_compressed(store, tmp_path):
    overrides = {
        "submodels.text_embeddings": {"onnx": str(table(tmp_path / "text.onnx", external=True)), "weights": "int4"}
    }

    result = build_from(store.export("llava"), tmp_path / "out", overrides)

    assert result.submodels[1].format == "int4 symmetric group 128"


@pytest.mark.parametrize(
    ("submodel", "options", "says"),
    [
        ("text_embeddings", {"width": 96}, "embeddings of 96 values, but the language model takes 128"),
        ("text_embeddings", {"opset": 1}, "uses opset 1"),
        ("text_embeddings", {"domain": "my.ops"}, "custom operators my.ops.Gather"),
        ("text_embeddings", {"external": True}, "table.data, which is missing"),
        ("text_embeddings", {"ids": ["length"]}, r"takes ids \(i32, 1 axes\)"),
        ("vision_embeddings", {}, r"feed vision_embeddings pixel_values \(f32, 4 axes\)"),
        ("language", {}, "has no state"),
        ("text_embeddings", None, "not a valid ONNX model"),
    ],
)
def test_a_file_that_cannot_serve_is_refused_at_planning(store, tmp_path, submodel, options, says):
    path = tmp_path / "part.onnx"
    path.write_text("not a model") if options is None else table(path, **options)
    (tmp_path / "table.data").unlink(missing_ok=True)

    with pytest.raises(vlmconvert.RecipeError, match=says):
        build_from(store.checkpoint("llava"), tmp_path / "out", {f"submodels.{submodel}.onnx": str(path)}, dry_run=True)


def test_new_external_data_makes_an_output_stale(store, recipe, tmp_path):
    onnx_file = table(tmp_path / "text.onnx", external=True)
    plan = make_plan(load_recipe(recipe(store.export("llava")), {"submodels.text_embeddings.onnx": onnx_file}))
    before = inputs_of(plan)

    os.utime(tmp_path / "table.data", (0, 0))

    assert inputs_of(plan) != before
