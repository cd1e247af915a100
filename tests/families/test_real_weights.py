"""SmolVLM-256M's and granite-docling's own weights. `make bench` measures what calibration reaches."""

import json
import re

import numpy as np
import openvino
import openvino_genai
import pytest
from PIL import Image, ImageDraw, ImageFont

import vlmconvert
from tests.support import damage
from tests.support.commands import invoke
from tests.support.store import build_from
from vlmconvert.runtime.load_options import NPU_ON_CPU
from vlmconvert.samples import drawing

pytestmark = pytest.mark.slow
SOURCE = "HuggingFaceTB/SmolVLM-256M-Instruct"


def test_channel_wise_int4_is_a_large_loss_that_misses_the_floor_and_the_language_model_is_named(tmp_path):
    rows = {"submodels.language": {"weights": "int4", "symmetric": True, "group_size": -1}}
    built = vlmconvert.build("smolvlm-256m", tmp_path / "out", overrides=rows, checks="quality")

    (warning,) = built.report.findings
    assert (warning.rule, warning.severity, warning.file) == ("QUAL003", "warning", "openvino_language_model.xml")
    with pytest.raises(vlmconvert.CheckFailed) as failure:
        vlmconvert.build("smolvlm-256m", tmp_path / "out", overrides=rows | {"quality.min_top1": 0.9})
    assert [(error.rule, error.file) for error in failure.value.report.errors] == [("QUAL002", warning.file)]


def test_a_scrambled_vision_encoder_is_caught_and_named(tmp_path):
    folder = vlmconvert.build("smolvlm-256m", tmp_path / "out", checks="static").directory
    damage.scramble(folder, damage.VISION)

    report = vlmconvert.validate(folder, against=SOURCE, ignore=["FILE012"])

    assert [(finding.rule, finding.file) for finding in report.findings] == [("QUAL001", f"{damage.VISION}.xml")]


def test_a_group_size_that_does_not_fit_is_refused_at_planning():
    with pytest.raises(vlmconvert.RecipeError, match="576 input channels"):
        vlmconvert.build("smolvlm-256m", overrides={"submodels.language": {"weights": "int4", "group_size": 128}})


@pytest.fixture
def in_genai(store):
    overrides = {"prompt.tiles": 1}
    return store.once("smolvlm-in-genai", lambda to: vlmconvert.build("smolvlm-256m", to, overrides=overrides))


@pytest.mark.parametrize(
    ("device", "properties"),
    [("CPU", {}), ("NPU", {"DEVICE_PROPERTIES": {"NPU": NPU_ON_CPU | {"MAX_PROMPT_LEN": 128}}})],
)
def test_it_answers_rightly_in_genais_own_pipeline(in_genai, device, properties):
    pipeline = openvino_genai.VLMPipeline(in_genai, device, **properties)
    long_strip = Image.new("RGB", (448, 1300), "white")
    long_strip.paste(drawing.sign("EXIT", 150), (0, 852))
    questions = [
        (drawing.house(), "What colour is the roof of the house?", "red"),
        (long_strip, "Which word is written here?", "exit"),
    ]

    for image, question, expected in questions:
        result = pipeline.generate(question, images=[openvino.Tensor(np.array(image))], max_new_tokens=20)
        assert expected in result.texts[0].lower()


def test_a_schema_gives_just_its_keys_and_evaluate_scores_them(in_genai):
    rows = [{"image": drawing.sign(word, 150), "answer": {"word": word}} for word in ("EXIT", "OPEN", "STOP", "SALE")]
    schema = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}

    (result,) = vlmconvert.evaluate(in_genai, rows, prompt="Which word is written here?", json_schema=schema).results

    assert [list(json.loads(answer.answer)) for answer in result.answers] == [["word"]] * 4
    assert result.score >= 0.75


def test_granite_docling_gives_its_tags_and_puts_a_heading_where_it_stands(tmp_path):
    page = Image.new("RGB", (1240, 900), "white")
    draw = ImageDraw.Draw(page)
    font = ImageFont.load_default(30)
    draw.text((150, 110), "Harbour dues", "black", font)
    draw.text((150, 200), "Each ship pays by its length, and by the day.", "black", ImageFont.load_default(20))
    page.save(tmp_path / "page.png")
    built = build_from("ibm-granite/granite-docling-258M", tmp_path / "out", checks="static")

    said = invoke("run", built.directory, "--image", tmp_path / "page.png", "--prompt", "Convert this page to docling.")

    assert built.report.findings == ()
    assert re.fullmatch(r"(?s)<doctag>.*by the day\.</text>\s*</doctag>\s*", said.stdout), said.stdout
    box = re.search(r"<loc_(\d+)>" * 4 + "Harbour dues</", said.stdout).groups()
    line = 150, 110, 150 + font.getlength("Harbour dues"), 110 + sum(font.getmetrics())  # as a PDF gives a text's box
    truth = [500 * at / side for at, side in zip(line, page.size * 2, strict=True)]
    assert list(map(int, box)) == pytest.approx(truth, abs=3)
