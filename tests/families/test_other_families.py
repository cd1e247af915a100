"""The families that the other tests leave out, against transformers, optimum-cli and GenAI."""

from dataclasses import replace

import numpy as np
import pytest

import vlmconvert
from tests.support.files import hashes
from tests.support.runtime import observe
from tests.support.store import OTHER_FAMILIES, ROOT, build_from, everywhere, facts_of
from vlmconvert.families import Size
from vlmconvert.ir.graph import parse_graph
from vlmconvert.ir.weights import weights_of
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import model_for
from vlmconvert.modeldir.prompts import Prompter
from vlmconvert.runtime.codecs import GenAICodec
from vlmconvert.runtime.scenarios import ONE_IMAGE

pytestmark = pytest.mark.slow
CHECKPOINTS = [*OTHER_FAMILIES, "gemma4_moe"]
# At these sizes no runtime has to resample, which each does in its own way.
NATIVE_EDGE = dict.fromkeys(("gemma4", "gemma4_moe", "gemma4_unified"), 384)
NATIVE_EDGE |= {"deepseek_ocr2": 1024, "got_ocr2": 1024, "gemma3n": 256, "llama4": 112, "llava_next_video": 112}
TOKENS = 20
SIZES = [Size(*size) for size in ((30, 30), (448, 448), (70, 126), (900, 310), (769, 1500), (2000, 45), (4032, 3024))]


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_fp16_gives_the_greedy_tokens_of_transformers(store, tmp_path, name):
    family = facts_of(name)
    edge = NATIVE_EDGE.get(name, 448)
    asked = {"size": (edge, edge), "tokens": TOKENS}
    asked["scenario"] = replace(ONE_IMAGE, text="OCR:") if name == "got_ocr2" else ONE_IMAGE
    expected = store.reference(name, edge, TOKENS)

    built = store.build(name)
    if name == "muse_glimmer":  # this reference has the fault that the pass corrects
        overrides = everywhere(name, "fp16") | {"passes.table_order": False}
        built = build_from(store.checkpoint(name), tmp_path / "out", overrides).directory

    for runtime in {"genai"} if family.optimum_fault else {"genai", "optimum"}.intersection(family.runtimes):
        assert observe(built, family.model_type, runtime=runtime, **asked)["tokens"] == expected
    assert len(set(expected)) > 3
    assert vlmconvert.validate(store.build(name)).findings == ()


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_streamed_int4_weights_equal_those_from_optimum_clis_export(store, tmp_path, name):
    # Some of Gemma 3n's layers have four input channels.
    overrides = {"submodels.language": {"weights": "int4", "group_size": 32, "group_size_fallback": "adjust"}}
    exported = store.export(name, "--library", "transformers")

    ours = build_from(store.checkpoint(name), tmp_path / "ours", overrides, checks="static", engine="stream")
    theirs = build_from(exported, tmp_path / "theirs", overrides, checks="static")

    assert hashes(ours.directory, "*_model.bin") == hashes(theirs.directory, "*_model.bin")
    assert ours.report.findings == ()


@pytest.mark.parametrize("name", [name for name in OTHER_FAMILIES if facts_of(name).genai_since])
def test_the_token_count_is_genais(store, name):
    import openvino
    import openvino_genai

    subject = model_for(open_directory(store.build(name)))
    pipeline = openvino_genai.VLMPipeline(store.build(name), "CPU")
    codec = GenAICodec(pipeline.get_tokenizer())
    prompts = [[size] for size in SIZES] + ([] if name == "deepseek_ocr2" else [SIZES[1:3]])

    def predicted(sizes):
        layouts = [subject.imaging.layout(subject.settings, size, index) for index, size in enumerate(sizes)]
        return Prompter(subject.family, True).length(codec, "What is this?", layouts)

    def counted(sizes):
        images = [openvino.Tensor(np.zeros((size.height, size.width, 3), np.uint8)) for size in sizes]
        return pipeline.generate("What is this?", images=images, max_new_tokens=1).perf_metrics.get_num_input_tokens()

    if name == "llava_next_video":
        # With patches this large, the thin image covers none.
        prompts.remove(thin := [Size(2000, 45)])
        with pytest.raises(ValueError, match="covers no patch"):
            predicted(thin)
        with pytest.raises(RuntimeError, match="current_height > padding"):
            counted(thin)
    assert list(map(predicted, prompts)) == list(map(counted, prompts))


@pytest.mark.parametrize("name", OTHER_FAMILIES)
def test_the_quality_check_finds_fp16_like_its_source(store, tmp_path, name):
    (probes := tmp_path / "probes.csv").write_text(f"image,prompt\n{ROOT / 'docs/house.png'},What is this?\n")

    report = vlmconvert.validate(store.build(name), against=store.checkpoint(name), probes=probes, select=["QUAL"])

    assert report.findings == ()
    assert report.quality.kl < 1e-3


def test_the_routers_of_gemma_4_stay_uncompressed_and_its_experts_cannot_be_named(store, tmp_path):
    source = store.checkpoint("gemma4_moe")

    built = build_from(source, tmp_path / "out", {"submodels.language.weights": "int4"}, checks="static").directory

    weights = weights_of(parse_graph((built / "openvino_language_model.xml").read_text()))
    assert {str(weight.format) for weight in weights if "router" in weight.values.name} == {"fp32"}
    assert sum(len(weight.values.shape) == 4 and weight.format == "int4" for weight in weights) == 3 * 4
    with pytest.raises(vlmconvert.UsageError, match="finds experts"):
        build_from(source, tmp_path / "out", {"submodels.language.ignored_layers": ["experts"]}, dry_run=True)
