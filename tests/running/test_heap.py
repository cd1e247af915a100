"""`run --samples`, `vlmconvert.load`, a sample's earlier turns, and answers that fit a schema."""

import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
from PIL import Image

import vlmconvert
from tests.support.commands import COMMAND, invoke
from tests.support.store import toolchain_of
from vlmconvert.core.images import shape_image
from vlmconvert.core.progress import silent
from vlmconvert.families import Size
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import model_for
from vlmconvert.modeldir.prompts import Context, Turn
from vlmconvert.runtime.conversation import hold_conversation
from vlmconvert.runtime.load_options import graph_load
from vlmconvert.runtime.paths import backend_of, exact_load
from vlmconvert.runtime.questions import Attachment, question_for
from vlmconvert.runtime.scenarios import LATER_TURN, OBLONG
from vlmconvert.samples.heap import Heap
from vlmconvert.samples.pdf import render
from vlmconvert.samples.tables import Reading

QWEN = "qwen2_5_vl"
RED, BLUE = shape_image("red", "circle", (112, 84)), Image.new("RGB", (168, 112), "navy")
ASKING = ("--prompt", "What is it?", "--max-new-tokens", 6)
SCHEMA = {"enum": [{"paid": True}, {"paid": False}]}
"""It leaves no room for white space, of which random weights write no end."""


def lines_of(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


@pytest.fixture
def heap(tmp_path):
    folder = tmp_path / "heap"
    (folder / "more").mkdir(parents=True)
    RED.save(folder / "a.png")
    # Copies, since Pillow leaves the options of a save on its images.
    RED.copy().save(folder / "b.pdf", save_all=True, append_images=[BLUE.copy()])
    (folder / "c.pdf").write_bytes(b"%PDF-1.4 and no more")
    BLUE.copy().save(folder / "more/d.tif", save_all=True, append_images=[RED.copy()])
    (folder / "notes.txt").write_text("Hello")
    for name in ("earlier.jsonl", "much earlier.jsonl"):
        (folder / name).write_text('{"name": "a.png", "prompt": "Hi"}\n')
    return folder


def test_each_page_gets_a_line_with_the_answer_of_load_or_with_its_cause(store, heap):
    output = heap / "answers.jsonl"

    done = invoke("run", store.build(QWEN), "--samples", heap, "-o", output, *ASKING)

    lines = {(line["name"], line["page"]): line for line in lines_of(output)}
    assert list(lines) == [
        ("a.png", None),
        ("b.pdf", 1),
        ("b.pdf", 2),
        ("c.pdf", None),
        ("more/d.tif", 1),
        ("more/d.tif", 2),
    ]
    assert (done.exit_code, "notes.txt" in done.stderr) == (1, True)
    assert [place for place, line in lines.items() if line["error"]] == [("c.pdf", None)]
    with vlmconvert.load(store.build(QWEN)) as model:
        red = model.answer("What is it?", heap / "a.png", max_new_tokens=6)
        next(model.stream("Say more.", max_new_tokens=20))  # and the rest is never read
        blue = "".join(model.stream("What is it?", [BLUE], max_new_tokens=6)).strip()
        with pytest.raises(vlmconvert.UsageError, match="place of an image"):
            model.answer("<|image_pad|>")
        jsonschema.validate(json.loads(model.answer("Fields?", RED, json_schema=SCHEMA).answer), SCHEMA)
    assert [lines["more/d.tif", page]["answer"] for page in (1, 2)] == [blue, red.answer]
    assert lines["a.png", None]["answer"] == red.answer != blue
    with pytest.raises(vlmconvert.UsageError, match="closed"):
        model.answer("What is it?")


def test_a_folder_is_read_by_its_metadata_whatever_that_calls_its_images(heap):
    (heap / "metadata.csv").write_text("scan_file_name,prompt\na.png,Which?\n")

    pages = Heap(heap, Reading(), lambda size: size, heap / "answers.jsonl").pages(print)

    assert [(page.name, page.prompt) for page in pages] == [("a.png", "Which?")]


def test_a_pdf_is_rendered_in_the_size_that_the_model_sees(heap):
    image = render(heap / "b.pdf", 0, lambda _: Size(224, 168))

    assert image.size == (224, 168)
    assert image.getpixel((112, 84)) == pytest.approx(RED.getpixel((56, 42)), abs=8)


def test_after_a_kill_it_goes_on_without_a_lost_or_doubled_line(store, tmp_path):
    RED.save(tmp_path / "red.png")
    (tmp_path / "t.csv").write_text("image\n" + "red.png\n" * 60)
    output = tmp_path / "answers.jsonl"
    arguments = ["run", store.build(QWEN), "--samples", tmp_path / "t.csv", "-o", output, *ASKING]
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (output.exists() and output.stat().st_size):
            time.sleep(0.005)
        process.kill()
    whole = output.read_bytes().count(b"\n")
    with output.open("ab") as file:
        file.write(b'{"name": "red.p')

    done = invoke(*arguments, "--format", "json")

    assert (done.exit_code, json.loads(done.stdout)["resumed"], 0 < whole < 60) == (0, whole, True)
    assert len({line["id"] for line in lines_of(output)}) == len(lines_of(output)) == 60
    for changed, says in (
        ([*arguments, "--prompt", "Else?"], "prompt"),
        (["run", store.build("llava"), *arguments[2:]], "model"),
    ):
        refused = invoke(*changed)
        assert (refused.exit_code, f"another {says}" in refused.stderr, len(lines_of(output))) == (2, True, 60)


@pytest.mark.parametrize("text", ["my own notes", '{"prompt": "Hi"}\n', '{"name": "my own"}'])
def test_another_file_is_never_written_to(store, heap, tmp_path, text):
    (output := tmp_path / "mine.jsonl").write_text(text)

    assert invoke("run", store.build(QWEN), "--samples", heap, "-o", output, *ASKING).exit_code == 2
    assert output.read_text() == text


@pytest.mark.parametrize("way", ["genai", "graphs", pytest.param("optimum", marks=pytest.mark.slow)])
def test_a_question_after_given_turns_gets_the_tokens_of_that_chat_in_transformers(store, way):
    expected = store.conversations(store.checkpoint(QWEN), toolchain_of(QWEN))[LATER_TURN.name]
    model = model_for(open_directory(store.build(QWEN)), runtime="genai" if way == "genai" else "optimum")
    load = (
        graph_load(model, static=False)
        if way == "graphs"
        else exact_load(model, backend_of(model.target), trust_remote_code=False)
    )
    images = [Attachment(Path(), image) for scenario in (OBLONG, LATER_TURN) for image in scenario.draw(None)]
    context, replies = Context(turns=(Turn(OBLONG.text, 1, LATER_TURN.last_answer),)), []
    questions = [
        question_for(model, load, LATER_TURN.text, images, 20, each)
        for each in (context, replace(context, system="Be brief."))
    ]

    hold_conversation(model, load, iter(questions), replies.append, silent)

    plain, with_system = (reply.answer for reply in replies)
    assert (plain.tokens, plain.prompt_tokens) == (expected["tokens"], expected["prompt_tokens"])
    assert with_system.prompt_tokens != plain.prompt_tokens


@pytest.mark.slow
def test_the_source_gets_the_earlier_turns_too(store):
    row = {"system": "Be brief.", "history": [["<image>One?", "red"]], "query": "<image>Two?", "images": [RED, BLUE]}
    rows = [row, {"image": BLUE, "prompt": "Two?"}]

    evaluation = vlmconvert.evaluate(store.build(QWEN, "fp32"), rows, against=store.checkpoint(QWEN), max_new_tokens=3)

    _, in_its_turn, alone = evaluation.source.answers
    assert in_its_turn.answer != alone.answer
    assert evaluation.results[0].answers[1].answer == in_its_turn.answer


def test_the_printed_program_holds_its_answer_to_a_schema(store, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    RED.save(tmp_path / "photo.jpg")
    program = invoke("usage", store.build(QWEN), "--json-schema", tmp_path / "schema.json").stdout

    jsonschema.validate(json.loads(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)), SCHEMA)


@pytest.mark.parametrize(
    ("schema", "more", "says"),
    [
        ({"total": 3}, (), "states no type"),
        ({"type": "money"}, (), "no JSON schema"),
        (SCHEMA, ("--runtime", "optimum"), "Only GenAI"),
    ],
)
def test_a_schema_that_cannot_be_used_is_refused(store, tmp_path, schema, more, says):
    (tmp_path / "schema.json").write_text(json.dumps(schema))

    refused = invoke("run", store.build(QWEN), *ASKING, "--json-schema", tmp_path / "schema.json", *more)

    assert (refused.exit_code, says in refused.stderr) == (2, True)
