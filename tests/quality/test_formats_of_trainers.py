"""The files that trainers and benchmarks write give the samples that their owners mean."""

import base64
import csv
import json
import tracemalloc

import pyarrow.parquet
import pytest

from vlmconvert import UsageError
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.plan.quality import FOR_CALIBRATION
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.core.images import as_png, shape_image
from vlmconvert.kinds import Checks
from vlmconvert.modeldir.prompts import Context, Turn
from vlmconvert.samples import records
from vlmconvert.samples.own_files import read_samples, samples_of
from vlmconvert.samples.tables import Reading

RED, BLUE = (shape_image(colour, "circle", (40, 30)) for colour in ("red", "blue"))
PNG = as_png(RED)
BASE64 = base64.b64encode(PNG).decode()
HELD = {"bytes": PNG, "path": None}
ASKED, SAID = "Which colour?", "red"
TEXT, MARK = {"type": "text", "text": ASKED}, {"type": "image", "text": None}


def chat(*texts):
    return [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]


FORMATS = {
    "LLaMA-Factory.json": {"messages": chat(f"<image>{ASKED}", SAID), "images": ["red.png"]},
    "alpaca.json": {"instruction": f"<image>{ASKED}", "input": "", "output": SAID, "images": ["red.png"]},
    "ms-swift.jsonl": {"query": f"<image>{ASKED}", "response": SAID, "history": [], "images": ["red.png"]},
    "LLaVA.json": {
        "image": "red.png",
        "conversations": [{"from": "human", "value": f"{ASKED}\n<image>"}, {"from": "gpt", "value": SAID}],
    },
    "TRL.parquet": {"messages": chat([TEXT, MARK], [{"type": "text", "text": SAID}]), "images": [HELD]},
    "TRL's completions.parquet": {"prompt": chat([MARK, TEXT]), "completion": chat("", SAID)[1:], "image": HELD},
    "OpenAI.jsonl": {
        "messages": chat([TEXT, {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{BASE64}"}}], SAID)
    },
    "Qwen.jsonl": {"messages": chat([{"type": "image", "image": "file://red.png"}, TEXT], SAID)},
    "datasets.parquet": {"image": HELD, "question": ASKED, "answers": [SAID]},
    "metadata.csv": {"file_name": "red.png", "question": ASKED, "answer": SAID},
    "VLMEvalKit.tsv": {"image": BASE64, "image_path": "1.png", "question": ASKED, "answer": SAID},
    "VLMEvalKit's lists.tsv": {"image": str([BASE64]), "question": ASKED, "answer": str([SAID])},
    "DocVQA.json": {"question": ASKED, "image": "red.png", "answers": [SAID]},
    "Qwen-VL.json": {
        "conversations": [
            {"from": "user", "value": f"Picture 1: <img>red.png</img>\n{ASKED}"},
            {"from": "assistant", "value": SAID},
        ]
    },
    "ms-swift's tags.jsonl": {"query": f"<img>red.png</img>{ASKED}", "response": SAID},
    "ms-swift's pairs.jsonl": {"conversation": [{"human": ASKED, "assistant": SAID}], "images": ["red.png"]},
    "ms-swift's objects.jsonl": {
        "messages": chat("Which <ref-object>?", SAID),
        "image": "red.png",
        "objects": {"ref": ["colour"]},
    },
    "ms-swift's GRPO.jsonl": {"messages": chat(ASKED), "solution": SAID, "images": ["red.png"]},
    "ms-swift.csv": {"query": ASKED, "response": SAID, "history": "[]", "images": "red.png"},
    "InternVL.jsonl": {"image": ["red.png"], "conversations": chat(f"Image-1: <image>\n{ASKED}", SAID)},
    "Cauldron.parquet": {"images": [HELD], "texts": [{"user": ASKED, "assistant": SAID, "source": "x"}]},
    "KTO.jsonl": {"prompt": ASKED, "completion": SAID, "label": True, "image": "red.png"},
    "DPO.json": {"conversations": chat(ASKED), "chosen": {"from": "gpt", "value": SAID}, "images": ["red.png"]},
    "TRL's preferences.jsonl": {"chosen": chat(ASKED, SAID), "image": "red.png"},
    "OpenAI's two messages.jsonl": {
        "messages": [
            *chat(ASKED),
            *chat([{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{BASE64}"}}], SAID),
        ]
    },
    "OpenAI's batch.jsonl": {
        "custom_id": "1",
        "body": {"messages": chat([TEXT, {"type": "image", "url": "red.png"}], SAID)},
    },
    "metadata.jsonl": {"scan_file_name": "red.png", "question": ASKED, "answer": SAID},
    "MathVista.parquet": {"image": "images/1.jpg", "decoded_image": HELD, "question": ASKED, "answer": SAID},
    "MMMU.parquet": {
        "question": f"<image 1> {ASKED}",
        "options": "[]",
        "image_1": HELD,
        "image_2": HELD,
        "answer": str([SAID]),
    },
    "Infographics.json": {
        "question": ASKED,
        "image_local_name": "red.png",
        "image_url": "http://127.0.0.1:9/a.png",
        "answers": [SAID],
    },
    "MP-DocVQA.json": {"question": ASKED, "page_ids": [], "images": ["red.png"], "answers": [SAID]},
    "GenAI.jsonl": {"prompt": ASKED, "media": "red.png", "answer": SAID},
}


@pytest.fixture
def saved(tmp_path):
    RED.save(tmp_path / "red.png")
    BLUE.save(tmp_path / "blue.png")

    def save(name, *rows):
        path = tmp_path / name
        if path.suffix == ".parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(rows)), path)
        elif path.suffix == ".jsonl":
            path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        elif path.suffix == ".json":
            path.write_text(json.dumps({"dataset_name": "x", "data": rows} if "DocVQA" in name else rows, indent=1))
        else:
            with path.open("w", newline="") as file:
                writer = csv.DictWriter(file, list(rows[0]), delimiter="\t" if path.suffix == ".tsv" else ",")
                writer.writeheader()
                writer.writerows(rows)
        return path

    return save


@pytest.mark.parametrize("piece", [1 << 18, 61], ids=["whole", "in small pieces"])
@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_its_question_its_image_and_its_answer(saved, monkeypatch, name, piece):
    monkeypatch.setattr(records, "_PIECE", piece)
    notes = []

    samples = read_samples(saved(name, *[FORMATS[name]] * 3), notes.append)

    assert [(sample.prompt, sample.answers, sample.open_images()) for sample in samples] == [
        (ASKED, (SAID,), [RED])
    ] * 3
    assert notes == []


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [{"role": "system", "content": "Be brief."}, *chat("<image>One?", "1", "<image>Two?", "2")]},
        {"system": "Be brief.", "history": [["<image>One?", "1"]], "query": "<image>Two?", "response": "2"},
    ],
)
def test_each_turn_is_a_sample_with_the_system_message_and_the_turns_before_it(saved, row):
    first, second = read_samples(saved("t.jsonl", row | {"images": ["red.png", "blue.png"]}))

    assert (first.context, first.open_images(), first.answers) == (Context("Be brief."), [RED], ("1",))
    assert second.context == Context("Be brief.", (Turn("One?", 1, "1"),))
    assert (second.name, second.prompt, second.open_images()) == ("red.png, blue.png, turn 2", "Two?", [RED, BLUE])


@pytest.mark.parametrize(
    ("row", "says"),
    [
        ({"messages": chat("<image><image>Hi", "x"), "images": ["red.png"]}, "places for 2 images, and the row has 1"),
        ({"messages": chat("Hi", "x")[::-1]}, "do not take turns"),
        ({"messages": chat("What is at <bbox>?", "x"), "objects": {"bbox": [[1, 2]]}}, "holds a <bbox>"),
        ({"question": "Which?", "page_ids": ["p1"]}, "page_ids"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "calls a tool"),
        ({"messages": chat("<video>Hi", "x"), "videos": ["a.mp4"]}, "a video or audio"),
        (
            {"messages": chat([{"type": "image_url", "image_url": {"url": "http://127.0.0.1:9/a.png"}}], "x")},
            "URLs are not downloaded",
        ),
    ],
)
def test_a_conversation_that_cannot_be_asked_is_left_out_with_its_cause(saved, row, says):
    notes = []

    assert len(read_samples(saved("t.jsonl", row, {"prompt": "Hi"}), notes.append)) == 1
    assert says in notes[0]


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("t.tsv", {"A": "blue", "B": "red", "C": "", "answer": "B"}),
        ("t.jsonl", {"choices": ["blue", "red"], "answer": 1}),
        ("AI2D.parquet", {"options": ["blue", "red"], "answer": "1"}),
        ("MMBench.parquet", {"A": "blue", "B": "red", "C": "nan", "answer": "B"}),
    ],
)
def test_the_options_are_in_the_prompt(saved, name, row):
    (sample,) = read_samples(saved(name, {"image": "red.png", "question": ASKED, "hint": "Look."} | row))

    assert sample.prompt.startswith(f"Look.\n{ASKED}\nA. blue\nB. red\nAnswer with")
    assert (sample.answers, sample.choices) == (("B",), ("blue", "red"))


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": ASKED, "completion": "wrong", "label": False},
        {"messages": chat(ASKED, "wrong"), "label": False},
        {"instruction": ASKED, "output": "wrong", "kto_tag": False},
        {"messages": [*chat(ASKED), {"role": "assistant", "content": "wrong", "weight": 0}]},
        {"messages": [*chat(ASKED), {"role": "assistant", "content": "wrong", "loss": False}]},
        {"messages": chat(ASKED, "<bbox>"), "objects": {"bbox": [[1, 2, 3, 4]]}},
    ],
)
def test_a_reply_that_the_trainer_would_not_teach_as_it_stands_is_no_accepted_answer(saved, row):
    assert [(sample.prompt, sample.answers) for sample in read_samples(saved("t.jsonl", row))] == [(ASKED, ())]


def test_a_boolean_without_a_reply_is_the_answer(saved):
    assert read_samples(saved("t.jsonl", {"prompt": "Paid?", "label": False}))[0].answers == ("False",)


def test_donuts_answer_is_its_parse(saved):
    row = {"file_name": "red.png", "ground_truth": json.dumps({"gt_parse": {"total": "3"}, "meta": {"id": 7}})}

    assert read_samples(saved("metadata.jsonl", row), reading=Reading(prompt="Go"))[0].answers == ('{"total": "3"}',)


def test_vlmevalkits_rows_share_an_image_and_keep_their_bars(saved):
    rows = [(7, BASE64, "Yes"), (8, 7.0, "|x|+1"), (9, 7, "[2014, 2016]")]
    path = saved(
        "t.tsv", *({"index": index, "image": image, "question": "Q", "answer": answer} for index, image, answer in rows)
    )
    notes = []

    samples = read_samples(path, notes.append)

    assert [(sample.open_images(), sample.answers) for sample in samples] == [([RED], ("Yes",)), ([RED], ("|x|+1",))]
    assert "t.tsv:4 is left out" in notes[-1]


def test_mmmu_keeps_the_numbers_of_its_images(saved):
    row = {"question": "Is <image 2> like <image 1>?", "options": "['<image 1>', 'No']", "answer": "B"}

    (sample,) = read_samples(saved("t.jsonl", row | {"image_1": "red.png", "image_2": "blue.png"}))

    assert (sample.prompt.splitlines()[:2], sample.open_images()) == (
        ["Is image 2 like image 1?", "A. image 1"],
        [RED, BLUE],
    )


@pytest.mark.parametrize(("reading", "split"), [(Reading(), "validation"), (FOR_CALIBRATION, "train")])
def test_a_folder_of_splits_gives_the_one_for_its_use(tmp_path, reading, split):
    for name in ("test", "train", "validation"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "metadata.csv").write_text(f"prompt\n{name}")

    assert [sample.prompt for sample in read_samples(tmp_path, reading=reading)] == [split]


def test_a_recipe_names_the_folder_of_its_samples_images_and_the_manifest_does_not(saved, store, tmp_path):
    (tmp_path / "lists").mkdir()
    saved("lists/train.json", {"image": "red.png", "prompt": "One?"})
    saved("lists/val.json", {"image": "blue.png", "prompt": "Two?"})
    (tmp_path / "r.yaml").write_text(
        f"source: {{model: '{store.checkpoint('llava')}'}}\n"
        "submodels: {language: {weights: int4, layerwise: true}}\n"
        "calibration: {data: lists/train.json, image_root: .}\nquality: {probes: lists/val.json, image_root: .}\n"
    )

    plan = make_plan(load_recipe(tmp_path / "r.yaml"), Checks.QUALITY)

    assert [sample.open_images() for sample in plan.quality.own_samples] == [[BLUE], [RED]]
    assert {"calibration.image_root", "quality.image_root"} <= set(plan.local_keys)


def test_a_caption_is_the_answer_and_other_tables_keep_text_as_their_prompt(saved):
    row, notes = {"file_name": "red.png", "text": "A|B"}, []

    assert read_samples(saved("metadata.csv", row), notes.append)[0].answers == ("A|B",)
    assert ("caption" in notes[0], read_samples(saved("own.csv", row))[0].prompt) == (True, "A|B")


def test_with_one_prompt_for_all_the_other_columns_are_the_answers_fields(saved, tmp_path):
    path = saved("export.csv", {"File Name": "red.png", "Vendor": "Nord", "Total": "3.50"})
    (tmp_path / "elsewhere").mkdir()

    (sample,) = read_samples(
        path.rename(tmp_path / "elsewhere/e.csv"), reading=Reading(prompt="Go", image_root=tmp_path)
    )

    assert (sample.prompt, json.loads(sample.answers[0])) == ("Go", {"Vendor": "Nord", "Total": "3.50"})


def test_rows_in_memory_may_hold_pillows_images():
    (sample,) = samples_of([{"image": RED.convert("RGBA"), "question": ASKED, "answer": SAID}], print, Reading())

    assert (sample.open_images(), sample.answers) == ([RED], (SAID,))


@pytest.mark.parametrize("name", ["long.json", "long.jsonl", "long.csv"])
def test_a_seeded_sample_comes_from_all_of_a_long_file_which_is_never_in_memory(saved, name):
    path = saved(name, *({"prompt": f"{number} {'x' * 9000}"} for number in range(6000)))

    tracemalloc.start()
    samples = read_samples(path, reading=Reading(limit=20))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    numbers = [int(sample.prompt.split()[0]) for sample in samples]
    assert (len(numbers), numbers == sorted(numbers), numbers[0] < 1000, numbers[-1] > 5000) == (20, True, True, True)
    assert samples == read_samples(path, reading=Reading(limit=20))
    assert peak < path.stat().st_size / 3


def test_a_list_that_is_cut_short_is_refused(saved):
    path = saved("t.json", {"prompt": "a"}, {"prompt": "b"})
    path.write_text(path.read_text()[:-2])

    with pytest.raises(UsageError, match="not valid JSON"):
        read_samples(path)
