"""Probe and calibration files, as spreadsheets and editors save them."""

import csv
import io
import json
import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from vlmconvert import UsageError
from vlmconvert.core.images import shape_image
from vlmconvert.samples import tables
from vlmconvert.samples.accepted import in_csv_cell
from vlmconvert.samples.built_in import built_in_calibration, built_in_probes
from vlmconvert.samples.own_files import read_samples
from vlmconvert.samples.sample import Sample, held_out

CLEAN = 'image,prompt\nimg/é.png,"What is it, José?"\n,Say hello\nimg/é.png|img/b.png,Compare\n'
JSONL = (
    '{"image": "img/é.png", "prompt": "What is it, José?"}\n{"prompt": "Say hello"}\n'
    '{"images": ["img/é.png", "img/b.png"], "prompt": "Compare"}\n'
)
EXPECTED = [("What is it, José?", ["é.png"]), ("Say hello", []), ("Compare", ["é.png", "b.png"])]
SEMICOLONS = 'image;prompt\nimg/é.png;What is it, José?\n;Say hello\n"img/é.png; img/b.png";Compare\n'
SAVED = {
    "clean": CLEAN.encode(),
    "Excel's CSV UTF-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel's Unicode text": SEMICOLONS.replace(";", "\t").replace("\t img", "; img").encode("utf-16"),
    "semicolons": SEMICOLONS.encode(),
    "sep=": f"sep=;\n{SEMICOLONS}".encode(),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "a title and empty rows": f"My probes,\n,\n{CLEAN},\n,\n\n".encode(),
    "empty columns": CLEAN.replace("\n", ",,\n").encode(),
    "other names": CLEAN.replace("image,prompt", " File Name , Question ").encode(),
    "Windows paths": CLEAN.replace("/", "\\").replace("b.png", "B.PNG").encode(),
    "decomposed": CLEAN.replace("é.png", "e\u0301.png").encode(),
    "in a code fence": f"```csv\n{CLEAN}```\n".encode(),
    "JSONL": JSONL.encode(),
    "JSONL with comments": f"# probes\n{JSONL}// more later\n".encode(),
    "JSONL from PowerShell": JSONL.replace("\n", "\r\n\r\n").encode("utf-16"),
    "a JSON list": json.dumps(list(map(json.loads, JSONL.splitlines())), indent=2).encode(),
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "img").mkdir()
    shape_image("red", "circle", (40, 40)).save(tmp_path / "img" / "é.png")
    shape_image("blue", "square", (40, 40)).save(tmp_path / "img" / "b.png")
    return tmp_path


@pytest.mark.parametrize("how", SAVED)
def test_each_way_of_saving_gives_the_same_samples(folder, how):
    (folder / "probes.csv").write_bytes(SAVED[how])
    (folder / "~$probes.xlsx").touch()

    assert [(s.prompt, [image.name for image in s.images]) for s in read_samples(folder)] == EXPECTED


@pytest.mark.parametrize(
    ("data", "says"),
    [
        (CLEAN.encode("cp1252"), "probes.csv:2: this line is not UTF-8"),
        (b"PK\3\4...", "Save it as CSV"),
        (b"", "no header row"),
        (b"image,prompt\n", "no rows"),
        (b"image,Frage\nimg/b.png,Was?\n", "no column `prompt`, but has Frage"),
        (b"image,prompt\nimg/c.png,Hi\n", "probes.csv:2: there is no image 'img/c.png'"),
        (b"image,prompt\nimg/b.png,Hi, you\n", "probes.csv:2: the row has more cells"),
        (b'image,prompt\nimg/b.png,"Hi\n', "not valid CSV"),
        (b"image,prompt\nprobes.csv,Hi\n", "not an image"),
        (b'{"prompt": "a"}\n{"image": "img\\x.png"}', "probes.csv:2: this is not valid JSON"),
        (b'{"prompt": "cut \\ud83d"}', "probes.csv:1: the text holds half of a Unicode character"),
        (b"prompt,answer\nHi,#N/A\n", "probes.csv:2: a cell holds the spreadsheet's error #N/A"),
        (b'{"image": "~\\u0000.png"}', "probes.csv:1: there is no image"),
        (b"prompt\n" + b"Hi\n" * 100_001, "the limit is 100,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_names_the_cause(folder, data, says):
    (folder / "probes.csv").write_bytes(data)

    with pytest.raises(UsageError) as refusal:
        read_samples(folder / "probes.csv")

    assert says in str(refusal.value)


@settings(max_examples=100)
@given(st.lists(st.from_regex(r'[a-z][a-z ,;"\t\né|]{0,12}[.?]', fullmatch=True), min_size=1), st.sampled_from(",;\t"))
def test_any_prompt_survives_a_spreadsheets_quoting(prompts, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("image", "prompt"), *(("", p) for p in prompts)])

    assert [
        row.prompt
        for row in tables.Table("p.csv", tables.Reading()).rows_in(
            io.BufferedReader(io.BytesIO(text.getvalue().encode()))
        )
    ] == prompts


@pytest.mark.parametrize("space", ["\u202f", " "])
def test_a_screenshot_from_macos_is_found(folder, space):
    shot = (folder / "img" / "b.png").rename(folder / "Screenshot 10.15.01\u202fAM.png")
    (folder / "probes.csv").write_text(f"image,prompt\nScreenshot 10.15.01{space}AM.png,Hi\n", "utf-8")

    (sample,) = read_samples(folder / "probes.csv")

    assert [image.name for image in sample.images] == [shot.name]


def test_a_folder_of_images_needs_no_table(folder):
    assert [sample.name for sample in read_samples(folder / "img")] == ["b.png", "é.png"]


def test_calibration_shares_nothing_with_the_probes(tmp_path):
    probes, calibration = built_in_probes(tmp_path / "p"), built_in_calibration(tmp_path / "c", 32)
    probes[0].open_images()[0].save(tmp_path / "copy.bmp")

    assert held_out([*calibration, Sample("copy", "Another prompt", (tmp_path / "copy.bmp",))], probes) == calibration
    assert not {sample.prompt for sample in calibration} & {probe.prompt for probe in probes}
    assert {len(probe.images) for probe in probes} == {0, 1, 2}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse or merge some of these names")
@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_a_name_is_matched_as_it_is_written(tmp_path, form):
    names = ["a.png", " a.png", "a.png ", "A.png", "'a.png'", "[a.png]", "[ab].png", "*.png", "a.png,b.png"]
    names += ["a.png|b.png", "Mr.Bean, 2.png", "é.png", "e\u0301.png", "a\\b.png", "a\u00a0b.png", "a b.png", "~"]
    for name in names:
        shape_image("red", "circle", (8, 8)).save(tmp_path / name, "PNG")
    with (tmp_path / "table").open("w", encoding="utf-8", newline="") as file:
        if form == "csv":
            csv.writer(file).writerows([["image"], *([name] for name in names)])
        else:
            file.writelines(json.dumps({"image": name}) + "\n" for name in names)

    assert [sample.images for sample in read_samples(tmp_path / "table")] == [(tmp_path / name,) for name in names]


@pytest.mark.parametrize(
    "rows",
    ["img/b.png | Mr.Bean; 2.png, Hi", 'img/b.png|Mr.Bean; 2.png, "Hi"', "\"['img/b.png'|'Mr.Bean; 2.png']\",Hi"],
)
def test_the_spaces_and_quotes_around_a_name_are_dropped_if_no_file_has_them(folder, rows):
    shape_image("red", "circle", (8, 8)).save(folder / "Mr.Bean; 2.png")
    (folder / "probes.csv").write_text(f"image, prompt\n{rows}")

    (sample,) = read_samples(folder)

    assert (sample.prompt, [image.name for image in sample.images]) == ("Hi", ["b.png", "Mr.Bean; 2.png"])


def test_a_folder_is_listed_once_and_an_image_decoded_once_for_all_rows(tmp_path, monkeypatch):
    for number in range(20):
        shape_image("red", "circle", (8, 8)).save(tmp_path / f"img{number}.png")
    (tmp_path / "t.csv").write_text("image\n" + "".join(f"IMG{number % 20}.PNG\n" for number in range(200)))
    calls = Counter()

    def counting(name, function):
        return lambda path: calls.update([name]) or function(path)

    monkeypatch.setattr(Path, "iterdir", counting("listed", Path.iterdir))
    monkeypatch.setattr(Image, "open", counting("decoded", Image.open))

    assert len({sample.identity for sample in read_samples(tmp_path / "t.csv")}) == 1
    assert calls["listed"] <= 1
    assert calls["decoded"] == 20


def test_an_unusable_sample_is_left_out_and_named(folder):
    (folder / "cut.png").write_bytes((folder / "img" / "b.png").read_bytes()[:60])
    rows = [{"image": "cut.png"}, {"image": "img/b.png"}, {"image": ["img/b.png", "img/bb.png"]}, {"prompt": "\ud83d"}]
    rows += [{"image": f"absent{number}.png"} for number in range(4)]
    (folder / "t.jsonl").write_text("\n".join(map(json.dumps, [*rows, {"prompt": "Hi"}])))
    notes = []

    samples = read_samples(folder, notes.append)

    assert [sample.name for sample in samples] == ["b.png", "text 9"]
    assert notes[0].startswith(f"t.jsonl:1 is left out: The image {folder / 'cut.png'} cannot be read")
    assert notes[1] == "t.jsonl:3 is left out: there is no image 'img/bb.png'. Did you mean 'b.png'?"
    assert notes[2].startswith("t.jsonl:4 is left out: the text holds half")
    assert notes[5:] == ["Also left out, which leaves 2 samples of t.jsonl: t.jsonl:7 and t.jsonl:8."]


def test_a_set_of_which_most_is_unusable_is_refused(folder):
    (folder / "t.csv").write_text("image\nimg/b.png\n" + "".join(f"absent{number}.png\n" for number in range(11)))

    with pytest.raises(UsageError, match="Only 1 of the 12 samples"):
        read_samples(folder)


@pytest.mark.parametrize("cell", ['{ "a": "x|y"}', '[ {"a": "x|y"} ]', "{'shop': 'A|B'}", "<tr><td>a|b</td></tr>"])
def test_a_cell_with_a_structure_is_one_answer(cell):
    assert in_csv_cell(cell, "t.csv:2") == [cell]


def test_reading_stops_at_the_limit(tmp_path):
    (tmp_path / "t.csv").write_text("image,prompt\n" + "absent.png,Hi\n" * 2001 + 'a,"not CSV')

    with pytest.raises(UsageError, match="the limit is 2,000"):
        read_samples(tmp_path / "t.csv", reading=tables.Reading(most=2000))
