import json
import os
import sys

import pytest
from PIL import Image

from tests.support import damage
from tests.support.commands import invoke, spawn
from tests.support.runtime import observe
from vlmconvert import UsageError
from vlmconvert.core.images import open_image, shape_image
from vlmconvert.runtime.scenarios import ONE_IMAGE


@pytest.fixture
def picture(tmp_path):
    shape_image("red", "circle", (448, 448)).save(path := tmp_path / "red circle.png")
    return path


@pytest.mark.parametrize(("family", "runtime"), [("qwen2_5_vl", "genai"), ("idefics3", "optimum")])
def test_the_answer_goes_to_stdout_and_the_rest_to_stderr(store, picture, family, runtime):
    expected = observe(store.build(family), family, runtime=runtime, tokens=6, precision={})

    result = invoke("run", store.build(family), "--image", picture, "--prompt", ONE_IMAGE.text, "--max-new-tokens", 6)

    assert result.stdout == expected["text"].lstrip() + "\n"
    assert f"= {expected['prompt_tokens']} of 8,192" in result.stderr
    assert "cut at --max-new-tokens" in result.stderr


def test_an_oversized_prompt_is_refused_before_the_runtime_sees_it(store, picture):
    result = invoke(
        "run", store.export("qwen2_5_vl"), "--device", "npu", "--prompt", "Compare.", *["--image", picture] * 4
    )

    assert result.exit_code == 2
    assert "1,024 of them for images, and the limit is 1,024" in result.stderr


def test_an_answer_that_fills_the_npus_cache_is_said_to_be_cut(store, picture):
    arguments = ["--device", "npu", "--prompt", "a " * 200, *["--image", picture] * 3, "--max-new-tokens", 2000]

    assert "static KV cache is full" in invoke("run", store.export("qwen2_5_vl"), *arguments).stderr


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--image", "absent.png", "--prompt", "?"], "No such file"),
        (["--image", __file__, "--prompt", "?"], "not an image"),
        (["--prompt", "What is <image> for?"], "the place of an image"),
        (["--prompt", "?", "--device", "gpu"], "finds no Intel GPU"),
    ],
)
def test_bad_input(store, arguments, says):
    result = invoke("run", store.export("llava"), *arguments)

    assert (result.exit_code, says in result.stderr) == (2, True), result.stderr


def test_an_unusable_setting_is_named(store, copy_of):
    folder = copy_of(store.export("llava"))
    damage.setting("config.json", text_config__max_position_embeddings="8192")(folder, store)

    result = invoke("run", folder, "--prompt", "?")

    assert result.exit_code == 1
    assert "max_position_embeddings" in result.stdout + result.stderr
    assert "did not expect" not in result.stderr


def test_a_faulty_directory_is_named_before_it_is_loaded(store, copy_of):
    folder = copy_of(store.export("llava"))
    (folder / "openvino_language_model.bin").write_bytes(b"")

    result = invoke("run", folder, "--prompt", "?")

    assert (result.exit_code, "FILE008" in result.stderr) == (1, True)


def test_pictures_open_as_they_look(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "phone.jpg", exif=turned)
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    Image.new("I;16", (4, 4), 0x8080).save(tmp_path / "deep.png")
    Image.new("CMYK", (4, 4), (0, 255, 255, 0)).save(tmp_path / "print.tiff")

    assert open_image(tmp_path / "phone.jpg").size == (20, 40)
    colours = [open_image(tmp_path / name).getpixel((0, 0)) for name in ("clear.png", "deep.png", "print.tiff")]
    assert colours == [(255, 255, 255), (128, 128, 128), (255, 0, 0)]


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        (b"%PDF-1.7\n", "a PDF"),
        (b"\0\0\0\x18ftypheic", "a HEIC image"),
        (b"\0\0\0\nftypqt  ", "a video"),
        (b"\x1aE\xdf\xa3", "a video"),
    ],
)
def test_other_media_are_named_whatever_the_file_is_called(tmp_path, start, kind):
    (tmp_path / "photo.jpg").write_bytes(start + bytes(40))

    with pytest.raises(UsageError, match=f"is {kind}, which"):
        open_image(tmp_path / "photo.jpg")


@pytest.mark.parametrize(("family", "runtime"), [("qwen2_5_vl", "genai"), ("idefics3", "optimum")])
def test_a_chat_keeps_its_history_and_its_system_message_and_survives_a_bad_line(store, picture, family, runtime):
    lines = f"\ufeff/image '{picture}'\nWhat is it?\n\nWhat is <ov_genai_image_0>?\nAnd then?\n"
    lines += f"/new\n/image\t{picture}\nWhat is it?\n/quit\nNever."
    options = ["--max-new-tokens", 4, "--format", "json"]

    chat = invoke("run", store.build(family), "--chat", "--system", "Be brief. " * 40, *options, input=lines)
    alone = invoke("run", store.build(family), "--image", picture, "--prompt", "What is it?", *options)

    first, second, anew = map(json.loads, chat.stdout.splitlines())
    assert (chat.exit_code, "the place of an image" in chat.stderr) == (2, True)
    assert (anew["answer"], anew["prompt_tokens"]) == (first["answer"], first["prompt_tokens"])
    assert second["prompt_tokens"] > first["prompt_tokens"] > json.loads(alone.stdout)["prompt_tokens"] + 40
    assert 0 < first["image_ms"] < first["first_token_ms"]
    assert second["image_ms"] is None


def test_a_piped_chat_answers_nothing_that_may_be_about_a_refused_image(store, picture, tmp_path):
    Image.new("RGB", (900, 3)).save(thin := tmp_path / "thin.png")
    refused = ["/image absent.png", f"/img {picture}", f"/image {thin}\nRead it.", f"/image {picture}\n" + "a " * 9000]
    later = f"What is the total?\nAnd the tax?\n/image {picture}\nCompare the two.\n/new\n"
    lines = "".join(f"{start}\n{later}" for start in refused) + "/think Hello"

    chat = invoke("run", store.export("qwen2_5_vl"), "--chat", "--max-new-tokens", 2, "--format", "json", input=lines)

    assert (chat.exit_code, len(chat.stdout.splitlines())) == (2, 1)
    assert chat.stderr.count("is not answered, since an image") == 3 * len(refused)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_at_a_terminal_a_refused_image_can_be_replaced_or_done_without(store, picture):
    keyboard, terminal = os.openpty()
    lines = f"/image absent.png\n/image {picture}\nWhat is it?\n/new\n/image absent.png\nThe total?\nHello\n/quit\n"
    os.write(keyboard, lines.encode())

    chat = spawn("run", store.export("llava"), "--chat", "--max-new-tokens", 2, "--format", "json", stdin=terminal)

    os.close(keyboard)
    os.close(terminal)
    assert [json.loads(line)["image_tokens"] > 0 for line in chat.stdout.splitlines()] == [True, False]
    assert (chat.returncode, "'The total?' is not answered" in chat.stderr) == (0, True)


def test_a_scan_of_several_pages_is_not_answered_from_its_first(store, tmp_path):
    pages = [shape_image(colour, "circle", (56, 56)) for colour in ("red", "blue", "green", "yellow")]
    pages[0].save(tmp_path / "scan.tif", save_all=True, append_images=pages[1:])

    result = invoke("run", store.export("llava"), "--image", tmp_path / "scan.tif", "--prompt", "?")

    assert (result.exit_code, result.stdout, "has 4 pages" in result.stderr) == (2, "", True)


@pytest.mark.slow
def test_a_chat_that_outgrows_the_npus_limit_is_told_to_start_again(store, picture):
    lines = f"/image {picture}\nWhat is it?\n" * 2 + "/new\nHello"

    chat = invoke(
        "run",
        store.export("qwen2_5_vl"),
        "--device",
        "npu",
        "--max-prompt-len",
        400,
        "--chat",
        "--max-new-tokens",
        2,
        "--format",
        "json",
        input=lines,
    )

    assert (len(chat.stdout.splitlines()), "Start a new one with /new" in chat.stderr) == (2, True)


@pytest.mark.slow
def test_a_system_message_that_the_template_drops_is_refused(store, copy_of):
    folder = copy_of(store.build("idefics3"))
    template = folder / "chat_template.jinja"
    template.write_text(template.read_text().replace("in messages", "in messages if message['role'] != 'system'"))

    result = invoke("run", folder, "--system", "Be brief.", "--prompt", "?")

    assert (result.exit_code, "takes no system message" in result.stderr) == (2, True)
