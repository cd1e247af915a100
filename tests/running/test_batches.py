"""Questions that are answered together get the answers that they get alone."""

import json
from pathlib import Path

import pytest

from tests.generic.stored import built
from tests.support import damage
from tests.support.commands import invoke
from tests.support.store import FAMILIES, OTHER_FAMILIES
from vlmconvert.core.images import shape_image
from vlmconvert.core.progress import silent
from vlmconvert.families import family_of
from vlmconvert.kinds import Backend
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import model_for
from vlmconvert.modeldir.ovms_options import server_options
from vlmconvert.runtime.batch_size import batch_size
from vlmconvert.runtime.conversation import hold_conversation
from vlmconvert.runtime.load_options import runtime_load
from vlmconvert.runtime.paths import exact_load
from vlmconvert.runtime.questions import Attachment, question_for

QWEN = "qwen2_5_vl"
ASKED = [
    ("What is it?", [("red", "circle", (224, 112))], 14),
    ("Say hello.", [], 3),
    ("And what is in this one, please?", [("blue", "square", (112, 168))], 9),
    ("What differs?", [("green", "circle", (140, 112)), ("red", "square", (112, 112))], 12),
    ("What is it?", [("blue", "circle", (224, 112))], 6),
]


def batches(family):
    return family_of(family).genai_since and not family_of(family).answers_alone


def assert_equal_alone_and_together(folder):
    model = model_for(open_directory(folder), runtime="genai")
    load = exact_load(model, Backend.PAGED, trust_remote_code=False)
    questions = [
        question_for(model, load, text, [Attachment(Path(), shape_image(*each)) for each in images], tokens)
        for text, images, tokens in ASKED
        if len(images) == 1 or not model.family.takes_one_image
    ]

    def answers(at_once):
        replies = []
        hold_conversation(model, load, iter(questions), replies.append, silent, at_once=at_once)
        return [reply.answer for reply in replies]

    for alone, together in zip(answers(1), answers(3), strict=True):
        for fact in ("prompt_tokens", "tokens", "text", "finished"):
            assert getattr(together, fact) == getattr(alone, fact)
        assert together.score == pytest.approx(alone.score, abs=0.01)


@pytest.mark.parametrize("family", [name for name in (*FAMILIES, *OTHER_FAMILIES) if batches(name)])
def test_a_family_answers_in_a_batch_as_alone(store, family):
    assert_equal_alone_and_together(store.build(family))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["idefics3", "lfm2_vl", "llama4", "paddleocr_vl", "qwen3_vl_moe"])
def test_the_generic_form_does_too(store, name):
    assert_equal_alone_and_together(built(store, name))


@pytest.mark.slow
def test_qwen3_omni_answers_otherwise_in_a_batch_and_so_gets_none(store):
    folder = store.build("qwen3_omni_moe")
    model = model_for(open_directory(folder), runtime="ovms")

    with pytest.raises(AssertionError):
        assert_equal_alone_and_together(folder)
    assert batch_size(model, runtime_load(model, trust_remote_code=False), None, 8, has_contexts=False) == 1
    assert server_options(model)["max_num_seqs"] == 1


def test_a_page_on_which_the_runtime_fails_costs_no_other_page_its_answer(store, copy_of, tmp_path):
    folder = copy_of(store.export(QWEN))
    damage.graph(damage.MERGER, lambda model: model.reshape({"attention_mask": [1, 1024, 1024]}))(folder, store)
    invoke("fix", folder, "-o", fixed := tmp_path / "fixed")
    (scans := tmp_path / "scans").mkdir()
    for name, edge in (("a", 448), ("b", 56), ("d", 448)):
        shape_image("red", "circle", (edge, edge)).save(scans / f"{name}.png")
    (scans / "c.png").write_text("no image")

    done = invoke("run", fixed, "--samples", scans, "-o", tmp_path / "a.jsonl", "--max-new-tokens", 4)

    lines = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    errors = {line["name"]: line["error"] for line in lines}
    assert (done.exit_code, "one at a time" in done.stderr) == (1, True)
    assert [errors["a.png"], errors["b.png"][:18], errors["d.png"]] == [None, "The runtime failed", None]
    assert ("c.png" in errors["c.png"], list(errors)) == (True, sorted(errors))


def test_a_batch_that_cannot_be_is_refused(store, tmp_path):
    shape_image("red", "circle", (56, 56)).save(image := tmp_path / "a.png")
    asking = ("--samples", image, "-o", tmp_path / "a.jsonl", "--batch-size", 2, "--system", "Be brief.")

    refused = invoke("run", store.build(QWEN), *asking)

    assert (refused.exit_code, "with a system message" in refused.stderr) == (2, True)
