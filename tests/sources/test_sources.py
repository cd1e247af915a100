"""The same model, as users have it, gives the same weights."""

import json
import pickle
import shutil

import pytest

import vlmconvert
from tests.support.files import edit_json, hashes
from tests.support.runtime import observe
from tests.support.store import build_from, everywhere, toolchain_of
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.core.toolchains import choose_toolchain, with_peft
from vlmconvert.families import family_of

QWEN = "qwen2_5_vl"
SHARDED = "model.save_pretrained(to, max_shard_size='400KB'{}); processor.save_pretrained(to)"
LORA = """
import peft
torch.manual_seed(0)
config = peft.LoraConfig(r=4, lora_alpha=8, target_modules=["q_proj", "down_proj", "qkv"], init_lora_weights=False)
tuned = peft.get_peft_model(model, config)
tuned.save_pretrained(to + "/adapter")
tuned.merge_and_unload().save_pretrained(to + "/merged")
processor.save_pretrained(to + "/merged")
"""


def weights(folder):
    return hashes(folder, "*_model.bin")


def fp16_build(source, output, family=QWEN, **source_keys):
    overrides = everywhere(family, "fp16") | {f"source.{key}": str(value) for key, value in source_keys.items()}
    return build_from(source, output, overrides)


@pytest.fixture
def lora(store):
    return store.resaved(QWEN, "lora", LORA, with_peft(toolchain_of(QWEN)))


@pytest.mark.slow
def test_sharded_pickles_without_processor_files_and_with_a_base(store, copy_of, tmp_path):
    source = copy_of(store.resaved(QWEN, "pickled", SHARDED.format(", safe_serialization=False")))
    for path in source.iterdir():
        if not path.name.startswith(("pytorch_model", "config")):
            path.unlink()
    (source / "config.json").write_bytes((source / "config.json").read_text().encode("utf-16"))
    before = hashes(source)

    result = fp16_build(source, tmp_path / "out", base=store.checkpoint(QWEN))

    assert weights(result.directory) == weights(store.build(QWEN))
    assert observe(result.directory, QWEN) == observe(store.build(QWEN), QWEN)
    assert "The base supplies" in result.plan
    assert hashes(source) == before


@pytest.mark.slow
def test_sharded_safetensors(store, tmp_path):
    source = store.resaved(QWEN, "sharded", SHARDED.format(""))

    assert len(list(source.glob("*.safetensors"))) > 2
    assert weights(fp16_build(source, tmp_path / "out").directory) == weights(store.build(QWEN))


def test_a_fine_tunes_own_files_win_over_the_bases(store, copy_of, recipe):
    source = copy_of(store.checkpoint(QWEN))
    (source / "preprocessor_config.json").unlink()
    (source / "merges.txt").unlink()

    supplied = make_plan(load_recipe(recipe(source, f"  base: '{store.checkpoint(QWEN)}'"))).source

    assert [file for file, repository in supplied.small_files.items() if repository is supplied.base] == [
        "preprocessor_config.json"
    ]


def test_a_template_that_only_came_with_the_tokenizer_yields_to_the_bases(store, copy_of, recipe):
    base, source = copy_of(store.checkpoint(QWEN), "base"), copy_of(store.checkpoint(QWEN))
    edit_json(base / "tokenizer_config.json", chat_template="text only")

    def template_with(own):
        (source / "chat_template.jinja").write_text(own)
        return make_plan(load_recipe(recipe(source, f"  base: '{base}'"))).source.template

    assert template_with("text only") == (base / "chat_template.jinja").read_text()
    assert template_with("tuned") == "tuned"


def test_a_pickle_that_would_call_a_function_is_refused_unread(store, copy_of, recipe, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    source = copy_of(store.checkpoint(QWEN))
    (source / "model.safetensors").unlink()
    (source / "pytorch_model.bin").write_bytes(pickle.dumps(Payload()))

    with pytest.raises(vlmconvert.UsageError, match="holds more than weights"):
        vlmconvert.build(recipe(source), tmp_path / "out")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("family", [QWEN, *("llava", "gemma3", "idefics3", "qwen3_vl")])
@pytest.mark.slow
def test_a_checkpoint_saved_by_transformers_5(store, tmp_path, family):
    five = choose_toolchain(family_of(family), "5.2.0")
    source = store.resaved(family, "five", "model.save_pretrained(to); processor.save_pretrained(to)", five)
    runtime = family_of(family).runtimes[0]

    built = fp16_build(source, tmp_path / "out", family).directory

    assert "rope_parameters" in (source / "config.json").read_text()
    assert weights(built) == weights(store.build(family))
    assert observe(built, family, runtime=runtime) == observe(store.build(family), family, runtime=runtime)


def test_a_rope_base_from_transformers_5_is_not_lost():
    from vlmconvert.convert.source.older_form import for_transformers_4

    rope = {
        "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 5e5},
        "sliding_attention": {"rope_theta": 7.0},
    }

    text = for_transformers_4({"config.json": {"text_config": {"rope_parameters": rope}}})["config.json"]["text_config"]

    assert text == {
        "rope_theta": 5e5,
        "rope_local_base_freq": 7.0,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    }


@pytest.mark.slow
def test_a_lora_build_equals_the_build_of_the_merged_checkpoint(store, lora, tmp_path):
    before = hashes(store.checkpoint(QWEN))

    adapted = fp16_build(store.checkpoint(QWEN), tmp_path / "adapted", adapter=lora / "adapter").directory
    merged = fp16_build(lora / "merged", tmp_path / "merged").directory

    assert weights(adapted) == weights(merged) != weights(store.build(QWEN))
    assert json.loads((adapted / "vlmconvert.json").read_text())["source"]["local"] == [
        "source.model",
        "source.adapter",
    ]
    assert hashes(store.checkpoint(QWEN)) == before


@pytest.mark.slow
def test_an_adapter_with_the_layer_names_of_an_older_transformers(store, lora, copy_of, tmp_path):
    from safetensors.numpy import load_file, save_file

    file = copy_of(lora / "adapter") / "adapter_model.safetensors"
    older = {
        name.replace(".model.language_model.", ".model.").replace(".model.model.visual.", ".model.visual."): value
        for name, value in load_file(file).items()
    }
    save_file(older, file)

    adapted = fp16_build(store.checkpoint(QWEN), tmp_path / "adapted", adapter=file.parent).directory

    assert weights(adapted) == weights(fp16_build(lora / "merged", tmp_path / "merged").directory)


@pytest.mark.slow
def test_an_adapter_that_does_not_fit_is_refused_by_name(store, lora, copy_of, recipe):
    other_kind = copy_of(lora / "adapter")
    edit_json(other_kind / "adapter_config.json", peft_type="PREFIX_TUNING")

    for model, adapter, says in [
        (store.checkpoint("llava"), lora / "adapter", r"changes .*qkv, of 192 by 64"),
        (store.checkpoint(QWEN), other_kind, "PREFIX_TUNING adapter"),
        (lora / "adapter", "", "Name it as source.adapter"),
    ]:
        with pytest.raises(vlmconvert.UsageError, match=says):
            vlmconvert.build(recipe(model), overrides=[f"source.adapter={adapter}"], dry_run=True)


def test_an_openvino_directory_is_compressed_without_tracing(store, tmp_path):
    steps = []

    result = build_from(
        store.export(QWEN), tmp_path / "out", {"submodels.language.weights": "int4"}, progress=steps.append
    )

    assert result.submodels[0].format.startswith("int4 asymmetric group 128")
    assert not [step for step in steps if "Tracing" in step.stage or "optimum" in step.stage]
    with pytest.raises(vlmconvert.UsageError, match="already compressed, to int4"):
        build_from(shutil.copytree(result.directory, tmp_path / "again"), tmp_path / "twice")
