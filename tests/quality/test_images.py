"""An image is read as a viewer shows it, or refused by name."""

import io
import json
import os
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, features

from tests.support.commands import invoke, spawn
from tests.support.pictures import SAVED, SHAPE, deep, save_pages, second_frame
from tests.support.store import ROOT
from vlmconvert import UsageError
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.core.images import open_image
from vlmconvert.samples.own_files import read_samples

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs pipes, links and any character in a name")
HEIC = b"\0\0\0\x18ftypheic" + bytes(99)


def printed_open_image(path):
    """The function that `vlmconvert usage` prints."""
    code = (ROOT / "src/vlmconvert/runtime/programs/image.py.jinja").read_text("utf-8").partition("\n\n\n")[0]
    names = {"io": io, "Image": Image, "ImageCms": ImageCms, "ImageOps": ImageOps}
    exec(code, names)
    return names["open_image"](path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("read", [open_image, printed_open_image])
@pytest.mark.parametrize("name", SAVED)
def test_an_image_is_read_as_it_looks(tmp_path, name, read):
    if name.endswith(".avif") and "avif" not in features.get_supported():
        pytest.skip("this Pillow has no AVIF")
    stored, options, shown = SAVED[name]
    stored.save(tmp_path / name, **options)

    image = read(tmp_path / name)

    assert (image.mode, image.size) == ("RGB", shown.size)
    allowed = 6 if name.endswith((".jpg", ".avif")) else 1
    assert np.abs(np.asarray(image, int) - np.asarray(shown.convert("RGB"))).mean() < allowed


@pytest.mark.parametrize("read", [open_image, printed_open_image])
@pytest.mark.parametrize("form", ["tif", "gif", "png", "webp"])
def test_several_pages_or_frames_are_refused(tmp_path, form, read):
    SHAPE.save(tmp_path / f"scan.{form}", **second_frame())

    with pytest.raises((UsageError, ValueError), match=rf"scan\.{form} .* 2 (pages|frames)"):
        read(tmp_path / f"scan.{form}")


@pytest.mark.parametrize("read", [open_image, printed_open_image])
@pytest.mark.parametrize("order", [1, -1])
def test_a_tiff_with_a_thumbnail_is_one_picture(tmp_path, order, read):
    save_pages(tmp_path / "scan.tif", [(SHAPE, 2), (SHAPE.reduce(4), 1)][::order])

    assert read(tmp_path / "scan.tif").tobytes() == SHAPE.tobytes()


def test_16_bit_grey_keeps_its_transparency_and_its_sense(tmp_path):
    deep(65535, np.uint16).save(tmp_path / "clear.png", transparency=0)
    deep(65535, np.uint16).save(tmp_path / "x-ray.tif", tiffinfo={262: 0})

    assert [open_image(tmp_path / "clear.png").getpixel((x, 0))[0] for x in (0, 1)] == [255, 5]
    assert [open_image(tmp_path / "x-ray.tif").getpixel((x, 0))[0] for x in (0, 51)] == [255, 0]


@pytest.mark.parametrize("read", [open_image, printed_open_image])
@pytest.mark.parametrize(
    ("white", "dtype"), [(4095, np.uint16), (255, np.uint16), (4, np.float32), (-1, np.float32), (1e6, np.int32)]
)
def test_grey_values_that_would_come_out_black_or_clipped_are_refused(tmp_path, white, dtype, read):
    deep(white, dtype).save(tmp_path / "scan.tif")

    with pytest.raises((UsageError, ValueError), match="which value is white") as refusal:
        read(tmp_path / "scan.tif")

    assert "scan.tif" in str(refusal.value)


@pytest.mark.parametrize("form", ["PNG", "JPEG", "GIF", "TIFF", "WEBP", "BMP", "QOI", "ICO", "JPEG2000"])
def test_a_cut_file_is_refused_by_name(tmp_path, form):
    Image.init()
    if form not in Image.SAVE:
        pytest.skip("this Pillow cannot write the format")
    SHAPE.save(data := io.BytesIO(), form)
    for length in (0, 10, 40, data.tell() // 2):
        (tmp_path / "cut").write_bytes(data.getvalue()[:length])
        with pytest.raises(UsageError, match="cut"):
            open_image(tmp_path / "cut")


def test_no_image_of_a_folder_is_left_out(tmp_path):
    names = ["A.PNG", "b.jfif", "c", "d.jpg_large", "e.png ", "f.txt"][: 4 if sys.platform == "win32" else None]
    for name in names:
        SHAPE.save(tmp_path / name, "JPEG")
    (tmp_path / "notes.md").write_text("P1 is the first probe")
    (tmp_path / "more").mkdir()
    notes = []

    assert {sample.name for sample in read_samples(tmp_path, notes.append)} == set(names)
    assert "and not more/ and notes.md" in notes[0]


@pytest.mark.parametrize(
    ("name", "data", "says"),
    [
        ("b.HEIC", HEIC, "b.HEIC is a HEIC image"),
        ("b", HEIC, "b is a HEIC image"),
        ("b.jxl", b"\xff\x0a" + bytes(40), "b.jxl is a JPEG XL image"),
        ("b.svg", b"<svg/>", "b.svg is not an image"),
        ("b.png", b"", "b.png is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_image_in_a_folder_is_left_out_and_alone_it_is_refused(tmp_path, name, data, says):
    SHAPE.save(tmp_path / "a.png")
    (tmp_path / name).write_bytes(data)
    notes = []

    assert [sample.name for sample in read_samples(tmp_path, notes.append)] == ["a.png"]
    assert says in notes[0]
    (tmp_path / "a.png").unlink()
    with pytest.raises(UsageError, match=f"No sample of .* can be used.*{says}"):
        read_samples(tmp_path)


@posix_only
@pytest.mark.parametrize(
    ("make", "says"),
    [
        (os.mkfifo, "b.png is a pipe"),
        (lambda path: path.symlink_to("absent"), "b.png cannot be read"),
        (lambda path: path.symlink_to(path), "b.png leads into a loop"),
    ],
)
@pytest.mark.parametrize("has_table", [False, True])
def test_a_sample_that_is_no_plain_file_is_left_out(tmp_path, make, says, has_table):
    SHAPE.save(tmp_path / "a.png")
    make(tmp_path / "b.png")
    if has_table:
        (tmp_path / "probes.csv").write_text("image\na.png\nb.png\n")
    notes = []

    assert [sample.name for sample in read_samples(tmp_path, notes.append)] == ["a.png"]
    assert says in notes[0]


@posix_only
def test_a_chat_takes_a_pipe_and_a_name_as_it_is_typed_or_dropped(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", " it's [1].png ", "é b.png"):
        SHAPE.save(name, "PNG")
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[Path("a.png").read_bytes()], daemon=True).start()
    typed = ["a.png", "pipe", " it's [1].png ", "'e\u0301 b.png' ", "é\\ b.png "]
    lines = "".join(f"/new\n/image {name}\nWhat is it?\n" for name in typed).encode() + b"/new\nCaf\xe9?\n"

    chat = invoke("run", store.export("llava"), "--chat", "--max-new-tokens", 4, "--format", "json", input=lines)

    *replies, without_image = map(json.loads, chat.stdout.splitlines())
    assert (chat.exit_code, len(replies), without_image["image_tokens"]) == (0, len(typed), 0)
    assert len({(reply["answer"], reply["image_tokens"]) for reply in replies}) == 1
    assert replies[0]["image_tokens"] > 0


def test_the_plan_names_an_image_that_the_family_refuses(store, recipe, tmp_path):
    (tmp_path / "samples").mkdir()
    SHAPE.save(tmp_path / "samples" / "good.png")
    Image.new("RGB", (900, 4)).save(tmp_path / "samples" / "thin.png")
    text = "submodels: {language: {weights: int4, awq: true}}\ncalibration: {data: samples}"

    plan = make_plan(load_recipe(recipe(store.checkpoint("qwen2_5_vl"), text)))

    assert [sample.name for sample in plan.quality.calibration] == ["good.png"]
    assert any("refuses thin.png, because its long side" in note for note in plan.notes)


@posix_only
def test_a_piped_table_that_would_be_read_twice_is_refused(store, tmp_path):
    os.mkfifo(tmp_path / "table")

    result = invoke("run", store.build("llava"), "--samples", tmp_path / "table", "-o", tmp_path / "answers.jsonl")

    assert (result.exit_code, "table is a pipe" in result.stderr) == (2, True)


@posix_only
def test_an_image_on_standard_input_reaches_the_model(store):
    options = ["--prompt", "?", "--max-new-tokens", 1, "--format", "json"]
    with (ROOT / "docs" / "house.png").open("rb") as file:
        done = spawn("run", store.export("llava"), "--image", "/dev/stdin", *options, stdin=file)

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["image_tokens"] > 0
