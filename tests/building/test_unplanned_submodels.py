"""An export may hold a submodel that its family is not known to have, and that no recipe can name."""

import shutil

import pytest

from vlmconvert.convert.compress.stage import write
from vlmconvert.convert.export.tracing import tracing
from vlmconvert.convert.jobs import JobRunner
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.convert.tune.compare import Comparison
from vlmconvert.convert.tune.search import tune
from vlmconvert.convert.tune.variants import VariantStore
from vlmconvert.convert.weights.model import Weights
from vlmconvert.core.progress import silent
from vlmconvert.ir.graph import parse_graph
from vlmconvert.ir.weights import weights_of

EXTRA = "openvino_extra_model.xml"


@pytest.fixture
def variants_for(store, copy_of, recipe, tmp_path):
    source = copy_of(store.export("llava"))
    for suffix in (".xml", ".bin"):
        shutil.copyfile(source / f"openvino_text_embeddings_model{suffix}", (source / EXTRA).with_suffix(suffix))
    (work := tmp_path / "work").mkdir()
    runner = JobRunner(work, tmp_path / "log", silent)
    return lambda text: VariantStore(make_plan(load_recipe(recipe(source, text))), source, runner)


def formats_in(folder):
    return {str(weight.format) for weight in weights_of(parse_graph((folder / EXTRA).read_text()))}


@pytest.mark.parametrize(("vision", "expected"), [("int8", "int8"), ("fp32", "fp32")])
def test_it_is_compressed_only_if_the_vision_submodel_is(variants_for, vision, expected):
    variants = variants_for(f"submodels: {{vision_embeddings: {{weights: {vision}}}}}")
    folder = variants.runner.new_folder("model")

    with tracing(variants.plan, Weights(variants.source), folder, variants.runner) as traced:
        write(variants.plan, traced.graphs(), folder, traced.runner)

    assert formats_in(folder) == {expected}


def test_the_uncompressed_reference_keeps_its_precision(variants_for):
    assert formats_in(variants_for("").uncompressed) == {"fp16"}


@pytest.mark.slow
def test_a_calibrated_build_compresses_it_too(variants_for):
    variants = variants_for("submodels: {language: {weights: int4, awq: true}}\ncalibration: {samples: 1}")

    calibrated = tune(variants.plan, Comparison(variants)).calibrated

    assert (formats_in(calibrated), formats_in(variants.uncompressed)) == ({"int8"}, {"fp16"})
