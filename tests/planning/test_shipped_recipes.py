import json

import pytest

import vlmconvert
from tests.support.commands import invoke
from tests.support.store import FAMILIES
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.families import family_of
from vlmconvert.recipes import shipped_recipes

FAMILY_BY_PREFIX = {
    "gemma-3": "gemma3",
    "gemma-4": "gemma4",
    "internvl": "internvl_chat",
    "llava-1.5": "llava",
    "llava-next": "llava_next",
    "minicpm-v": "minicpmv",
    "phi-3": "phi3_v",
    "qwen2-vl": "qwen2_vl",
    "qwen2.5-vl": "qwen2_5_vl",
    "qwen3-vl": "qwen3_vl",
    "qwen3.5-4b": "qwen3_5",
    "qwen3.5-35b": "qwen3_5_moe",
    "smolvlm": "idefics3",
}


def through_small_checkpoint(store, name, source):
    (family,) = (family for prefix, family in FAMILY_BY_PREFIX.items() if name.startswith(prefix))
    return {"source.model": source(family), "source.trust_remote_code": family_of(family).remote_code}


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped_recipes())
def test_each_recipe_plans_and_names_every_submodel(store, name):
    recipe = load_recipe(name, through_small_checkpoint(store, name, store.checkpoint))

    plan = make_plan(recipe)

    assert recipe.submodels.keys() == {part.submodel.name for part in plan.submodels}
    assert (plan.target.device == "npu") == name.endswith("-npu")
    assert plan.language.compression.layerwise == name.endswith("-npu")
    assert not load_recipe(name).source.trust_remote_code


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped_recipes())
def test_each_recipe_builds(store, tmp_path, name):
    """From the family's export, which spares tracing the same checkpoint for every recipe."""
    overrides = through_small_checkpoint(store, name, store.export)

    result = vlmconvert.build(name, tmp_path / "out", overrides=overrides, checks="run")

    # Without thinking, the first turn's prompt has an empty thought, which the history then leaves out.
    rewrites_history = {"PROMPT007"} if name.startswith("minicpm-v-4.5") else set()
    static_only = {"RT001"} if name == "smolvlm-256m-npu" else set()  # optimum-intel cannot use an NPU
    assert {finding.rule for finding in result.report.findings} - {
        "RUN005",
        "PATH004",
    } == rewrites_history | static_only
    assert result.report.runs


@pytest.mark.parametrize(("family", "device"), [(f, d) for f in FAMILIES for d in ("cpu", "npu")])
def test_init_writes_a_recipe_with_the_plan_that_the_defaults_give(store, tmp_path, recipe, family, device):
    written, consent = tmp_path / "recipes" / "new.yaml", {"source.trust_remote_code": True}

    assert invoke("init", store.checkpoint(family), "--device", device.upper(), "-o", written).exit_code == 0

    advised = {"submodels.language.layerwise": device == "npu" and family != "qwen3_5"}
    defaults = make_plan(
        load_recipe(recipe(store.checkpoint(family), f"target: {{device: {device}}}"), consent | advised)
    )
    assert make_plan(load_recipe(written, consent)).submodels == defaults.submodels
    assert not load_recipe(written).source.trust_remote_code


def test_init_keeps_an_odd_path_as_text_and_an_existing_file_as_it_is(store, copy_of, tmp_path):
    model, written = copy_of(store.checkpoint("llava"), "it's: #1 {è}"), tmp_path / "new.yaml"

    assert invoke("init", model, "-o", written).exit_code == 0

    assert load_recipe(written).source.model.path == model
    assert invoke("init", model, "-o", written).exit_code == 2


def test_recipes_lists_and_prints():
    assert [line.split()[0] for line in invoke("recipes").stdout.splitlines()] == list(shipped_recipes())
    assert invoke("recipes", "smolvlm-256m").stdout == shipped_recipes()["smolvlm-256m"].read_text()
    assert json.loads(invoke("recipes", "--schema").stdout)["title"] == "vlmconvert recipe"
