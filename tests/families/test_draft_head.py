"""Qwen3.5's draft head, against optimum-cli's export of it and in GenAI's speculative decoding."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import vlmconvert
from tests.support.files import hashes
from tests.support.store import build_from, everywhere
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.runtime.load_options import EXACT

pytestmark = pytest.mark.slow
HEAD = "openvino_mtp_model"
FULL_ATTENTION_LAYER = "model.language_model.layers.1."


def with_head(store, family, *, fused=False):
    """transformers cannot save a head, so one is added, named as in Qwen's checkpoints."""

    def make(folder):
        shutil.copytree(store.checkpoint(family), folder)
        tensors = load_file(folder / "model.safetensors")
        layer = {name: values for name, values in tensors.items() if name.startswith(FULL_ATTENTION_LAYER)}
        shapes = {name.replace(FULL_ATTENTION_LAYER, "mtp.layers.0."): values.shape for name, values in layer.items()}
        norm = tensors["model.language_model.norm.weight"]
        shapes |= {f"mtp.{name}.weight": norm.shape for name in ("norm", "pre_fc_norm_hidden", "pre_fc_norm_embedding")}
        shapes["mtp.fc.weight"] = (len(norm), 2 * len(norm))
        random = torch.Generator().manual_seed(0)
        head = {name: (torch.randn(shape, generator=random) / 20).to(norm.dtype) for name, shape in shapes.items()}
        save_file(tensors | (with_fused_experts(head) if fused else head), folder / "model.safetensors")
        config = json.loads((folder / "config.json").read_text())
        config["text_config"]["mtp_num_hidden_layers"] = 1
        (folder / "config.json").write_text(json.dumps(config))

    return store.once(f"{family}-with-head{'-fused' if fused else ''}", make, by_vlmconvert=False)


def with_fused_experts(head):
    module = "mtp.layers.0.mlp.experts"
    count = sum(name.startswith(module) for name in head) // 3
    gate, up, down = (
        torch.stack([head.pop(f"{module}.{expert}.{layer}_proj.weight") for expert in range(count)])
        for layer in ("gate", "up", "down")
    )
    return head | {f"{module}.gate_up_proj": torch.cat([gate, up], 1), f"{module}.down_proj": down}


def in_genai(folder, *, drafting):
    import openvino_genai

    options = {"draft_model": openvino_genai.draft_model(folder, "CPU")} if drafting else {}
    scheduler = openvino_genai.SchedulerConfig()
    scheduler.enable_prefix_caching = False
    pipeline = openvino_genai.VLMPipeline(folder, "CPU", scheduler_config=scheduler, **EXACT, **options)
    config = pipeline.get_generation_config()
    config.update_generation_config(max_new_tokens=12, do_sample=False, num_assistant_tokens=2 * drafting)
    return pipeline.generate("What is this?", generation_config=config)


@pytest.mark.parametrize(("family", "fused"), [("qwen3_5", False), ("qwen3_5_moe", True)])
def test_the_head_has_the_bytes_of_optimum_clis(store, tmp_path, family, fused):
    source = with_head(store, family, fused=fused)
    exported = store.export(family, "--library", "transformers", checkpoint=source)
    overrides = {"submodels.mtp": {"weights": "int4", "group_size": 32}}

    ours = build_from(source, tmp_path / "ours", overrides, checks="static", engine="stream")
    theirs = build_from(exported, tmp_path / "theirs", overrides, checks="static")

    assert f"{HEAD}.bin" in hashes(ours.directory, "*_model.bin")
    assert hashes(ours.directory, "*_model.bin") == hashes(theirs.directory, "*_model.bin")
    assert ours.report.findings == ()


@pytest.mark.parametrize("engine", ["stream", "optimum"])
def test_experts_that_are_stored_apart_give_the_same_head(store, tmp_path, engine):
    how = {"overrides": {"submodels.mtp.weights": "int8"}, "checks": "static"}

    apart = build_from(with_head(store, "qwen3_5_moe"), tmp_path / "apart", engine=engine, **how)
    fused = build_from(with_head(store, "qwen3_5_moe", fused=True), tmp_path / "fused", **how)

    assert hashes(apart.directory, f"{HEAD}.bin") == hashes(fused.directory, f"{HEAD}.bin") != {}


def test_genai_drafts_with_the_head_and_gives_the_same_answer(store, tmp_path):
    overrides = everywhere("qwen3_5", "fp16") | {"submodels.mtp.weights": "int8"}
    built = build_from(with_head(store, "qwen3_5"), tmp_path / "out", overrides)

    drafted = in_genai(built.directory, drafting=True)

    assert {finding.rule for finding in built.report.findings} <= {"PATH004"}
    assert drafted.texts == in_genai(built.directory, drafting=False).texts
    assert drafted.extended_perf_metrics.get_num_draft_tokens() > 0


def test_a_head_that_lacks_a_tensor_is_refused(store, copy_of, tmp_path):
    source = copy_of(with_head(store, "qwen3_5"))
    tensors = load_file(source / "model.safetensors")
    del tensors["mtp.fc.weight"]
    save_file(tensors, source / "model.safetensors")

    with pytest.raises(vlmconvert.VlmconvertError, match=r"lacks 1 tensor of its draft head: mtp\.fc\.weight"):
        build_from(source, tmp_path / "out", {"submodels.mtp.weights": "int8"})


@pytest.mark.parametrize(
    ("has_head", "settings", "weights", "note"),
    [
        (True, None, None, "`submodels.mtp.weights: int8` keeps it"),
        (False, {"weights": "int8"}, None, "the checkpoint has no draft head"),
        (True, {"weights": "auto"}, "int8", "`auto` cannot measure a draft head"),
        (True, {"weights": "int4", "awq": True}, "int4", "awq has no effect on a draft head"),
    ],
)
def test_the_plan_says_what_becomes_of_the_head(store, tmp_path, has_head, settings, weights, note):
    source = with_head(store, "qwen3_5") if has_head else store.checkpoint("qwen3_5")

    planned = build_from(source, tmp_path / "out", settings and {"submodels.mtp": settings}, dry_run=True)

    assert {part.name: part.format.split()[0] for part in planned.submodels}.get("mtp") == weights
    assert any(note in one for one in planned.notes)


def test_the_planned_memory_is_the_same_for_experts_apart_and_fused(store, recipe):
    sources = [with_head(store, "qwen3_5_moe", fused=fused) for fused in (False, True)]

    apart, fused = (make_plan(load_recipe(recipe(source))).needs.memory for source in sources)

    assert apart == fused
