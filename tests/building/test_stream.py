"""The streaming engine against optimum-cli's export, compressed by NNCF itself and by our writer."""

import json
import re
import shutil
import zipfile

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import vlmconvert
from tests.support.commands import invoke
from tests.support.files import edit_json, hashes
from tests.support.nncf_reference import compressed_by_nncf
from tests.support.store import WITH_CHECKPOINT, build_from, by_optimum, everywhere
from vlmconvert.convert.passes import PASSES
from vlmconvert.core.cache import cache_root
from vlmconvert.families import family_of
from vlmconvert.ir.graph import parse_graph
from vlmconvert.ir.weights import weights_of

QWEN = "qwen2_5_vl"
FORMATS = {
    "fp32": {"weights": "fp32"},
    "fp16": {"weights": "fp16"},
    "int8": {"weights": "int8", "symmetric": False},
    "int8-symmetric": {"weights": "int8", "symmetric": True},
    "int4": {"weights": "int4", "symmetric": False, "group_size": 32},
    "int4-symmetric": {"weights": "int4", "symmetric": True, "group_size": 64},
    "int4-rows": {"weights": "int4", "symmetric": False, "group_size": -1},
    "int4-symmetric-rows": {"weights": "int4", "symmetric": True, "group_size": -1},
    "int4-ratio": {"weights": "int4", "symmetric": False, "group_size": 32, "ratio": 0.6},
    "nf4": {"weights": "nf4", "group_size": 32},
    "nf4-rows": {"weights": "nf4", "group_size": -1},
}


def required_parts(family):
    return [part for part in family_of(family).submodels if part.required]


def in_format(family, name):
    without_passes = {f"passes.{each.name}": False for each in PASSES}
    return (
        {f"submodels.{part.name}": FORMATS[name] for part in required_parts(family)}
        | without_passes
        | by_optimum(family)
    )


def streamed(source, output, overrides=None, **options):
    steps = []
    result = build_from(source, output, overrides, checks="static", engine="stream", progress=steps.append, **options)
    return result.directory, any("Tracing" in step.stage for step in steps)


def combinations():
    for family in WITH_CHECKPOINT:
        for dtype in (None, "bfloat16", "float16") if family == QWEN else (None,):
            for name in FORMATS if dtype != "float16" else ("fp32", "fp16", "int4"):
                every_time = (family, dtype, name) == (QWEN, None, "int4-symmetric")
                if family == QWEN or name in ("fp16", "int4-symmetric"):
                    yield pytest.param(family, dtype, name, marks=() if every_time else pytest.mark.slow)


@pytest.mark.parametrize(("family", "dtype", "name"), list(combinations()))
def test_both_engines_write_the_same_weights(store, tmp_path, family, dtype, name):
    export = store.export(family, "--library", "transformers", checkpoint=store.checkpoint(family, dtype))
    expected = build_from(export, tmp_path / "from-export", in_format(family, name), checks="static").directory

    built, _ = streamed(store.checkpoint(family, dtype), tmp_path / "stream", in_format(family, name))

    assert hashes(built, "*.bin") == hashes(expected, "*.bin")
    if not name.startswith("fp"):  # optimum-cli's floats differ by design, since ours keep norms in f32
        planned = json.loads((built / "vlmconvert.json").read_text())["recipe"]["submodels"]
        by_nncf = compressed_by_nncf(export, tmp_path / "nncf", required_parts(family), planned)
        assert hashes(by_nncf, "*.bin").items() <= hashes(built, "*.bin").items()
    for key, _ in family_of(family).learned_values:
        assert (
            json.loads((built / "config.json").read_text())[key]
            == json.loads((expected / "config.json").read_text())[key]
        )


def configs_in(folder):
    return {path.name: json.loads(path.read_text()) for path in folder.glob("*config.json")}


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gemma3", "llava_next"])
def test_tied_and_computed_weights_in_bf16(store, tmp_path, family):
    tie = (
        "model.config.tie_word_embeddings = model.config.text_config.tie_word_embeddings = True; model.tie_weights()\n"
    )
    source = store.resaved(
        family, "tied", tie + "model.to(torch.bfloat16).save_pretrained(to); processor.save_pretrained(to)"
    )
    overrides = {"submodels.language": {"weights": "int4", "ignored_layers": ["layers.0.mlp"]}}

    expected = build_from(source, tmp_path / "optimum", overrides, checks="static", engine="optimum").directory
    built, _ = streamed(source, tmp_path / "stream", overrides)

    assert b"lm_head" not in (source / "model.safetensors").read_bytes()
    assert hashes(built, "*.bin") == hashes(expected, "*.bin")
    assert configs_in(built) == configs_in(expected)


@pytest.fixture
def fine_tune(store, copy_of):
    """A copy of the checkpoint with one tensor changed. The graphs of the original are in the cache."""
    store.build(QWEN)

    def tune(name, change):
        folder = copy_of(store.checkpoint(QWEN), "tuned")
        tensors = load_file(folder / "model.safetensors")
        (key,) = (key for key in tensors if key.endswith(name))
        tensors[key] = change(tensors[key].copy(), tensors)
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        return folder

    return tune


def test_a_fine_tune_with_its_own_template_and_another_format_needs_no_tracing(store, fine_tune, tmp_path):
    source = fine_tune("model.layers.0.mlp.up_proj.weight", lambda values, _: -values)
    (source / "chat_template.jinja").write_text("Be brief. " + (source / "chat_template.jinja").read_text())
    edit_json(source / "config.json", _name_or_path="/home/me/tuned")

    same_format, traced = streamed(source, tmp_path / "fp16", everywhere(QWEN, "fp16"))
    _, traced_again = streamed(source, tmp_path / "int4", everywhere(QWEN, "int4"))

    assert not (traced or traced_again)
    ours, original = hashes(same_format, "*_model.*"), hashes(store.build(QWEN), "*_model.*")
    assert [file for file in ours if ours[file] != original[file]] == ["openvino_language_model.bin"]
    assert "Be brief." in (same_format / "openvino_tokenizer.xml").read_text()


def test_equal_tensors_are_stored_once_as_openvino_does(store, fine_tune, tmp_path):
    source = fine_tune(
        "model.layers.1.mlp.up_proj.weight", lambda _, tensors: tensors["model.layers.0.mlp.up_proj.weight"].copy()
    )

    built, _ = streamed(source, tmp_path / "out", everywhere(QWEN, "fp16"))

    sizes = [(folder / "openvino_language_model.bin").stat().st_size for folder in (store.build(QWEN), built)]
    assert sizes[0] - sizes[1] == 2 * 256 * 128


def with_first(value):
    def change(values, _):
        values.flat[0] = value
        return values

    return change


@pytest.mark.parametrize(
    ("value", "weights", "says"),
    [
        (np.nan, "int4", "holds NaN or infinity"),
        (-np.inf, "nf4", "holds NaN or infinity"),
        (np.nan, "fp16", "holds NaN or infinity"),
        (1e6, "fp16", r"holds 1e\+06, which is too large for fp16"),
        (1e6, "int4", "needs a scale of .* too large for fp16"),
    ],
)
def test_weights_that_cannot_be_stored_fail_by_their_tensors_name(fine_tune, tmp_path, value, weights, says):
    source = fine_tune("model.layers.1.mlp.up_proj.weight", with_first(value))

    with pytest.raises(vlmconvert.VlmconvertError, match=rf"model\.layers\.1\.mlp\.up_proj\.weight {says}"):
        streamed(source, tmp_path / "out", {"submodels.language.weights": weights})


@pytest.mark.slow
def test_another_config_is_traced_anew_and_a_damaged_entry_is_a_miss(store, copy_of, tmp_path, monkeypatch):
    store.build(QWEN)
    shared = cache_root()
    monkeypatch.setenv("VLMCONVERT_CACHE", str(tmp_path / "cache"))
    shutil.copytree(shared / "whole", cache_root() / "whole", ignore=shutil.ignore_patterns("*.partial*"))
    for xml in cache_root().glob("whole/format-*/*.xml"):
        xml.write_text(xml.read_text().replace("Multiply", "Divide"))
    source = copy_of(store.checkpoint(QWEN))

    mended, traced = streamed(source, tmp_path / "mended", everywhere(QWEN, "fp16"))
    edit_json(source / "config.json", text_config__rope_theta=5000.0)
    other, traced_anew = streamed(source, tmp_path / "other", everywhere(QWEN, "fp16"))

    assert (traced, traced_anew) == (False, True)
    assert hashes(mended, "*_model.*") == hashes(store.build(QWEN), "*_model.*") != hashes(other, "*_model.*")
    assert "graphs of qwen2_5_vl" in invoke("cache", "list").stdout
    (mine := tmp_path / "cache" / "training.log").write_text("not vlmconvert's")
    assert invoke("cache", "clear").stdout.startswith("Removed")
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == [mine]


@pytest.mark.slow
def test_the_same_bytes_with_a_cold_cache_as_with_a_warm_one(store, tmp_path, monkeypatch):
    monkeypatch.setenv("VLMCONVERT_CACHE", str(tmp_path / "cache"))

    (cold, traced), (warm, traced_again) = (
        streamed(store.checkpoint(QWEN), tmp_path / name) for name in ("cold", "warm")
    )

    assert (traced, traced_again) == (True, False)
    assert hashes(cold) == hashes(warm)


@pytest.mark.slow
def test_what_does_not_bind_falls_back_and_says_why(store, tmp_path, monkeypatch):
    expected = hashes(store.build("minicpmv"), "*_model.bin")
    # As for a family that does not state which tensors it computes with.
    monkeypatch.setattr("vlmconvert.convert.export.weightless.traced_with_values", lambda *_: frozenset())
    monkeypatch.setenv("VLMCONVERT_CACHE", str(tmp_path / "cache"))

    result = build_from(store.checkpoint("minicpmv"), tmp_path / "out", everywhere("minicpmv", "fp16"), checks="static")

    assert re.search(r"optimum engine was used, because the constant .* is computed from weights", result.notes[0])
    assert json.loads((result.directory / "vlmconvert.json").read_text())["source"]["engine"] == "optimum"
    assert hashes(result.directory, "*_model.bin") == expected


@pytest.mark.slow
def test_a_ratio_ranks_the_layers_of_each_fine_tune_anew(store, fine_tune, tmp_path):
    overrides = {"submodels.language": {"weights": "int4", "ratio": 0.2}}

    def in_four_bits(source, output):
        graph = parse_graph((streamed(source, output, overrides)[0] / "openvino_language_model.xml").read_text())
        return {weight.parameter_name for weight in weights_of(graph) if weight.format == "int4"}

    before = in_four_bits(store.checkpoint(QWEN), tmp_path / "before")
    layer = min(before).partition("layers.")[2]
    after = in_four_bits(fine_tune(f"layers.{layer}", lambda values, _: values / 100), tmp_path / "after")

    assert min(before) not in after


def pickled(source, change=lambda values: values, **options):
    """Replace a checkpoint's safetensors by a .bin, with a buffer of integers as older ones have."""
    import torch

    state = {name: torch.from_numpy(values) for name, values in load_file(source / "model.safetensors").items()}
    state = {name: change(values) for name, values in state.items()} | {"visual.position_ids": torch.arange(9)[None]}
    torch.save(state, source / "pytorch_model.bin", **options)
    (source / "model.safetensors").unlink()
    return source


@pytest.mark.slow
@pytest.mark.parametrize("repacked", [False, True])
def test_a_pickled_checkpoint_streams(store, copy_of, tmp_path, repacked):
    source = pickled(copy_of(store.checkpoint(QWEN)))
    if repacked:  # without torch's alignment
        original = (source / "pytorch_model.bin").rename(tmp_path / "original.bin")
        with zipfile.ZipFile(original) as old, zipfile.ZipFile(source / "pytorch_model.bin", "w") as new:
            for name in old.namelist():
                new.writestr(name, old.read(name))

    built, _ = streamed(source, tmp_path / "out", everywhere(QWEN, "fp16"))

    assert hashes(built, "*_model.bin") == hashes(store.build(QWEN), "*_model.bin")


@pytest.mark.parametrize(
    "how",
    [{"_use_new_zipfile_serialization": False}, {"change": lambda v: v.T.contiguous().T if v.ndim == 2 else v}],
    ids=["old format", "transposed"],
)
def test_a_pickle_that_cannot_be_mapped_is_planned_for_the_optimum_engine(store, copy_of, tmp_path, how):
    source = pickled(copy_of(store.checkpoint(QWEN)), **how)

    plan = build_from(source, tmp_path / "out", dry_run=True).plan

    assert "The optimum engine is used, because the checkpoint is a .bin" in plan
    with pytest.raises(vlmconvert.UsageError, match="cannot be streamed"):
        streamed(source, tmp_path / "out")
