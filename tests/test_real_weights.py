"""SmolVLM-256M's own weights. `make bench` measures what calibration and `weights: auto` reach on them."""

import numpy as np
import openvino
import openvino_genai
import pytest
from PIL import Image

import vlmconvert
from tests.support import damage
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
