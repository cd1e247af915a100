"""Weights reach the export whole, from the Hub and through an adapter that is merged on the way."""

import pytest

import vlmconvert
from tests.support.commands import spawn
from tests.support.files import hashes
from tests.support.hub import serve
from tests.support.store import build_from, toolchain_of
from vlmconvert.core.toolchains import with_peft

FAMILY = "llava"
SHARDED = "model.save_pretrained(to, max_shard_size='400KB'); processor.save_pretrained(to)"
LORA = """
import peft
torch.manual_seed(0)
targets = ["q_proj", "down_proj", "embed_tokens"]
config = peft.LoraConfig(r=4, target_modules=targets, modules_to_save=["lm_head"], init_lora_weights=False)
peft.get_peft_model(model, config).save_pretrained(to)
"""


@pytest.fixture
def sharded(store):
    return store.resaved(FAMILY, "in-shards", SHARDED)


def at_last_shard(hub, folder, act):
    """`act` answers the request for the whole of the last shard, as a fault of the Hub does."""
    last = max(folder.glob("*.safetensors")).name

    def fault(handler):
        hub.faults["download"].append(fault)
        is_whole = handler.command == "GET" and "Range" not in handler.headers
        return act() if is_whole and handler.path.endswith(last) else None

    hub.faults["download"] = [fault]


@pytest.mark.slow
def test_a_sharded_hub_model_gives_the_bytes_of_its_folder(sharded, recipe, tmp_path):
    with serve(tmp_path / "home", {"owner/tiny": sharded}) as hub:
        built = spawn("build", recipe("owner/tiny"), "-o", tmp_path / "out", "--checks", "static", env=hub.env)
    local = build_from(sharded, tmp_path / "local", checks="static")

    assert built.returncode == 0, built.stderr
    assert hashes(tmp_path / "out", "openvino_*") == hashes(local.directory, "openvino_*")


def test_a_download_that_fails_is_named_as_the_cause(sharded, recipe, tmp_path):
    with serve(tmp_path / "home", {"owner/tiny": sharded}) as hub:
        at_last_shard(hub, sharded, lambda: 401)
        built = spawn("build", recipe("owner/tiny"), "-o", tmp_path / "out", env=hub.env)

    assert built.returncode != 0
    assert "owner/tiny" in built.stderr.partition("error: ")[2].splitlines()[0]
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["int4", "fp32"])
def test_an_adapter_that_is_merged_while_streaming_gives_the_bytes_of_a_merged_checkpoint(store, tmp_path, weights):
    source = store.checkpoint(FAMILY, "bfloat16")
    adapter = store.resaved(FAMILY, "random-adapter", LORA, with_peft(toolchain_of(FAMILY)))
    overrides = {"source.adapter": str(adapter), "submodels.language.weights": weights}
    shards = []

    def look(_):
        shards.extend(tmp_path.glob(".streamed.vlmconvert/*/source/*.safetensors"))

    streamed = build_from(source, tmp_path / "streamed", overrides, checks="static", engine="stream", progress=look)
    merged = build_from(source, tmp_path / "merged", overrides, checks="static", engine="optimum")
    plain = build_from(source, tmp_path / "plain", {"submodels.language.weights": weights}, checks="static")

    assert not shards
    assert hashes(streamed.directory, "*_model.bin") == hashes(merged.directory, "*_model.bin")
    assert hashes(streamed.directory, "*_model.bin") != hashes(plain.directory, "*_model.bin")


@pytest.mark.slow
@pytest.mark.parametrize("early", ["download", "adapter"])
def test_a_rotation_waits_for_the_weights_that_it_rotates(store, recipe, tmp_path, early):
    source = store.checkpoint(FAMILY)
    text = "submodels: {language: {weights: int8, rotate: true}}"
    if early == "adapter":
        adapter = store.resaved(FAMILY, "random-adapter", LORA, with_peft(toolchain_of(FAMILY)))
        text = f"  adapter: '{adapter}'\n{text}"

    with serve(tmp_path / "home", {"owner/tiny": source}) as hub:
        path = recipe("owner/tiny" if early == "download" else source, text)
        built = spawn("build", path, "-o", tmp_path / "out", "--checks", "static", env=hub.env)
    # This engine never starts early.
    whole = vlmconvert.build(recipe(source, text), tmp_path / "whole", checks="static", engine="optimum")

    assert built.returncode == 0, built.stderr
    assert hashes(tmp_path / "out", "*_language_model.bin") == hashes(whole.directory, "*_language_model.bin")
