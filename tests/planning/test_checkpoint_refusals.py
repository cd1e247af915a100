"""A checkpoint that cannot give the trained model is refused by the dry run, by its cause."""

import json
import shutil

import pytest

import vlmconvert
from tests.support.files import edit_json
from tests.support.store import WITH_CHECKPOINT
from tests.support.tensor_files import edit_tensors, read_tensors, shard, write_tensors, zeros
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.convert.source.completeness import refuse_incomplete
from vlmconvert.convert.source.inspecting import inspect_source
from vlmconvert.families import Values

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
UP = "model.layers.0.mlp.up_proj"


@pytest.fixture
def qwen(store, copy_of):
    return copy_of(store.checkpoint("qwen2_5_vl"))


def tensors(**how):
    return lambda folder: edit_tensors(folder / WEIGHTS, **how)


def quantized(method, **put):
    def change(folder):
        edit_json(folder / "config.json", quantization_config={"quant_method": method})
        edit_tensors(folder / WEIGHTS, put={f"{UP}.{name}": tensor for name, tensor in put.items()})

    return change


def renamed(rename):
    def change(folder):
        write_tensors(folder / WEIGHTS, {rename(name): one for name, one in read_tensors(folder / WEIGHTS).items()})

    return change


def single_beside_shards(folder):
    old = (folder / WEIGHTS).read_bytes()
    shard(folder)
    (folder / WEIGHTS).write_bytes(old)


def two_sets_of_shards(folder):
    old = (folder / WEIGHTS).read_bytes()
    shard(folder, 3)
    (folder / WEIGHTS).write_bytes(old)
    shard(folder, 2)


def shard_as_qwen_names_it(folder):
    shutil.copyfile(folder / WEIGHTS, folder / f"{WEIGHTS}-00001-of-00001.safetensors")


def index_of_other_shards(folder, library="pt"):
    shard(folder)
    (folder / INDEX).write_text((folder / INDEX).read_text().replace("of-00002", "of-00005"))
    edit_tensors(folder / "model-00001-of-00002.safetensors", library=library)


def index_with_other_names(folder):
    shard(folder)
    (folder / INDEX).write_text((folder / INDEX).read_text().replace("visual.", "vision_tower."))


def shard_without_a_listed_tensor(folder):
    shard(folder)
    for file in folder.glob("*.safetensors"):
        edit_tensors(file, without=lambda name: name == f"{UP}.weight")


def pickled_copy(folder, change=lambda values: values):
    import torch
    from safetensors.torch import load_file

    state = load_file(folder / WEIGHTS)
    torch.save(state | {f"{UP}.weight": change(state[f"{UP}.weight"])}, folder / "pytorch_model.bin")


def pickled_fp8(folder):
    import torch

    pickled_copy(folder, lambda values: values.to(torch.float8_e4m3fn))
    (folder / WEIGHTS).unlink()


REFUSED = {
    "bitsandbytes": (quantized("bitsandbytes", weight=zeros(64, 1, dtype="U8")), "quantized, with bitsandbytes"),
    "awq": (quantized("awq", qweight=zeros(128, 32, dtype="I32")), "quantized, with awq"),
    "bitnet": (quantized("bitnet"), "quantized, with bitnet"),
    "one fp8 layer": (tensors(put={f"{UP}.weight": zeros(256, 128, dtype="F8_E4M3")}), "1 tensor in FP8"),
    "pickled fp8": (pickled_fp8, "1 tensor in FP8"),
    "mlx": (tensors(library="mlx"), "MLX conversion"),
    "mlx with its original's index": (lambda folder: index_of_other_shards(folder, "mlx"), "MLX conversion"),
    "single file and shards": (single_beside_shards, "two sets of weights"),
    "two sets of shards": (two_sets_of_shards, "two sets of weights"),
    "single file and Qwen's shard": (shard_as_qwen_names_it, "two sets of weights"),
    "pickle that differs": (lambda folder: pickled_copy(folder, lambda v: v + 1e-4), "two sets of weights.*up_proj"),
    "index of other shards": (index_of_other_shards, "is not the index of these weights"),
    "index with other names": (index_with_other_names, "does not list visual"),
    "index with more tensors": (shard_without_a_listed_tensor, "the shards lack 1 tensor"),
    "empty tensor": (tensors(put={f"{UP}.weight": zeros(0)}), "1 empty tensor"),
    "no head": (tensors(without=lambda name: "lm_head" in name), "lacks the output layer"),
    "no embeddings": (tensors(without=lambda name: "embed_tokens" in name), "lacks the token embeddings"),
    "no merger": (tensors(without=lambda name: "merger" in name), "lacks .* merger"),
    "no vision block": (tensors(without=lambda name: "blocks.1." in name), "states 2 vision layers"),
    "no down_proj at all": (tensors(without=lambda name: "down_proj" in name), "lacks 4 tensors.*down_proj"),
    "head of another size": (tensors(put={"lm_head.weight": zeros(500, 128)}), "512 rows"),
    "compiled model": (renamed(lambda name: f"_orig_mod.{name}"), "carry _orig_mod"),
    "unmerged LoRA": (renamed(lambda name: name.replace("q_proj.", "q_proj.base_layer.")), "never merged"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_the_dry_run_names_the_cause(qwen, recipe, name):
    change, says = REFUSED[name]
    change(qwen)

    with pytest.raises(vlmconvert.UsageError, match=says) as error:
        vlmconvert.build(recipe(qwen), dry_run=True)
    assert error.value.fix


def stale_index(folder):
    """save_pretrained deletes the shards of an earlier save, and leaves their index."""
    shutil.copyfile(folder / WEIGHTS, folder / "kept")
    shard(folder)
    for file in folder.glob("model-*"):
        file.unlink()
    (folder / "kept").rename(folder / WEIGHTS)


def tied_head_in_the_index_only(folder):
    edit_json(folder / "config.json", tie_word_embeddings=True)
    shard(folder)
    for file in folder.glob("*.safetensors"):
        edit_tensors(file, without=lambda name: "lm_head" in name)


@pytest.mark.parametrize(
    "change", [stale_index, pickled_copy, lambda f: pickled_copy(f, lambda v: v.half()), tied_head_in_the_index_only]
)
def test_harmless_leftovers_are_no_cause(qwen, recipe, change):
    change(qwen)

    assert all(file.endswith(".safetensors") for file in inspect_source(load_recipe(recipe(qwen))).stored.files)


@pytest.mark.parametrize("family", WITH_CHECKPOINT)
def test_the_loss_of_any_one_tensor_of_a_layer_is_noticed(store, recipe, family):
    source = inspect_source(load_recipe(recipe(store.checkpoint(family), "  trust_remote_code: true")))
    config = Values("config.json", source.config)
    in_layers = [one for one in source.tensors if ".layers.1." in one.name or ".blocks.1." in one.name]

    assert in_layers
    for lost in in_layers:
        with pytest.raises(vlmconvert.UsageError, match="lacks"):
            refuse_incomplete("it", tuple(one for one in source.tensors if one is not lost), source.family, config)


def test_the_vocabulary_is_the_embeddings(qwen, recipe):
    edit_tensors(
        qwen / WEIGHTS, put={name: zeros(520, 128) for name in ("lm_head.weight", "model.embed_tokens.weight")}
    )

    config = inspect_source(load_recipe(recipe(qwen))).config

    assert config["text_config"]["vocab_size"] == 520
    assert json.loads((qwen / "config.json").read_text())["text_config"]["vocab_size"] == 512
