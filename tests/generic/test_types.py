"""The generic exporter against transformers. The benchmark `types` takes every type on every path."""

import json

import pytest
import transformers

import vlmconvert
from tests.generic.stored import TOOLCHAIN, built, checkpoint, expected, in_format
from tests.generic.types import FAIL_THEIR_PROOF, SET_ASIDE
from tests.support.commands import invoke
from tests.support.paths import ALL_EQUAL, equal_tokens
from tests.support.store import ROOT, build_from, python
from vlmconvert.convert.generic.survey_job import survey
from vlmconvert.core.toolchains import provide
from vlmconvert.core.workers import run_worker

pytestmark = pytest.mark.slow
EACH_KIND = ("aya_vision", "got_ocr2", "lfm2_vl", "lighton_ocr", "llama4", "llava_onevision", "paddleocr_vl")


@pytest.mark.parametrize("name", [*EACH_KIND, "qwen3_vl_moe", *sorted(SET_ASIDE.keys() - FAIL_THEIR_PROOF)])
def test_it_gives_the_tokens_of_transformers(store, name):
    assert equal_tokens(built(store, name), "paged", expected(store, name)) == ALL_EQUAL


@pytest.mark.parametrize("name", ["aya_vision", "lfm2_vl", "qwen3_vl_moe"])
def test_windows_convolutions_and_later_features_hold_in_the_npus_pipeline(store, name):
    assert equal_tokens(built(store, name), "npu", expected(store, name)) == ALL_EQUAL


def test_convolutions_are_refused_where_the_npu_would_read_a_prompt_in_chunks(store, tmp_path):
    def plan(length):
        settings = {"target.device": "npu", "prompt.max_prompt_len": length}
        return build_from(checkpoint(store, "lfm2_vl"), tmp_path / "out", settings, dry_run=True).plan

    assert "genai on NPU" in plan(1024)
    with pytest.raises(vlmconvert.RecipeError, match="lose their state"):
        plan(2048)


@pytest.mark.parametrize(("name", "says"), [("ovis2_5", "answers otherwise"), ("cosmos3_edge", "fail in GenAI")])
def test_a_type_that_exports_wrongly_is_not_written(store, tmp_path, name, says):
    """The trace of Cosmos 3 Edge holds for one image only, and so needs the pass that gives it one at a time."""
    with pytest.raises(vlmconvert.VlmconvertError, match=says):
        build_from(checkpoint(store, name), tmp_path / "out", {"passes.image_by_image": False}, checks="static")

    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "says"),
    [("mllama", "cross-attention"), ("paligemma", "attend both ways"), ("pix2struct", "an encoder and a decoder")],
)
def test_what_cannot_work_is_known_from_its_config(tmp_path, name, says):
    transformers.AutoConfig.for_model(name).save_pretrained(tmp_path)

    assert says in run_worker(survey, tmp_path, packages=provide(TOOLCHAIN)).obstacle


def test_lighton_ocr_is_known_under_the_name_and_the_processor_of_mistral_3(store, copy_of, tmp_path):
    """As its maker publishes it."""
    source = copy_of(checkpoint(store, "lighton_ocr"))
    changes = {
        "config.json": {"model_type": "mistral3", "architectures": ["LightOnOCRForConditionalGeneration"]},
        "processor_config.json": {"processor_class": "PixtralProcessor"},
    }
    for file, change in changes.items():
        (source / file).write_text(json.dumps(json.loads((source / file).read_text()) | change))

    result = build_from(source, tmp_path / "out", in_format("fp32"), checks="static")

    assert result.report.model_type == "lighton_ocr"
    assert equal_tokens(result.directory, "paged", expected(store, "lighton_ocr")) == ALL_EQUAL


def test_got_ocr_gets_the_prompt_that_its_processor_writes(store, tmp_path):
    source = store.checkpoint("got_ocr2")
    code = (
        "import sys, transformers as t; from PIL import Image; p = t.AutoProcessor.from_pretrained(sys.argv[1]); "
        "print(len(p(Image.new('RGB', (50, 50)))['input_ids'][0]))"
    )
    folder = build_from(source, tmp_path / "out", in_format("fp16"), checks="static").directory

    done = invoke("run", folder, "--image", ROOT / "docs/house.png", "--prompt", "OCR:", "--format", "json")

    assert json.loads(done.stdout)["prompt_tokens"] == int(python(TOOLCHAIN, "-c", code, source))
