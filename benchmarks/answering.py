"""How fast a built model answers, beside optimum-cli's export and llama.cpp, and how that grows with the images."""

import difflib
import json
import random
import re
import textwrap
from functools import partial
from pathlib import Path

from huggingface_hub import snapshot_download
from PIL import Image, ImageDraw, ImageFont

import vlmconvert
from benchmarks.contestants import Answer, in_llama_cpp, in_openvino, needed_operations, operations_per_second, typical
from benchmarks.converting import checkpoint
from benchmarks.measuring import measure
from benchmarks.prose import paragraph
from benchmarks.setting import FOLDER, TOOLS, fresh, require, row, table
from tests.support import llama_cpp
from vlmconvert.core.wording import byte_size
from vlmconvert.kinds import Speedup
from vlmconvert.runtime.load_options import EXACT, IN_F32

DOCLING = "ibm-granite/granite-docling-258M"
A4 = (1240, 1754)
PHOTO = (4032, 3024)
RUNS = 5


def page(size: tuple[int, int], seed: int = 0) -> tuple[Path, list[str]]:
    """Full of text, so that no tile is blank. Return its words too."""
    chance = random.Random(seed)
    paragraphs = [textwrap.fill(paragraph(chance, 5), 80) for _ in range(7)]
    image = Image.new("RGB", A4, "white")
    for number, text in enumerate(paragraphs):
        ImageDraw.Draw(image).text((120, 100 + 220 * number), text, "black", ImageFont.load_default(26), spacing=10)
    path = FOLDER / "page-{}-{}x{}.png".format(seed, *size)
    image.resize(size).save(path)
    return path, " ".join(paragraphs).split()


def pages(size: tuple[int, int], count: int) -> list[Path]:
    return [page(size, seed)[0] for seed in range(count)]


def built(source: Path, name: str, **overrides: object) -> Path:
    recipe = FOLDER / "recipe.json"
    recipe.write_text(json.dumps({"source": {"model": str(source)}}))
    return vlmconvert.build(recipe, fresh(name), overrides=overrides, checks="static").directory


def without_speedups(source: Path, name: str) -> Path:
    return built(source, name, passes={speedup.value: False for speedup in Speedup})


def exported(source: Path, name: str) -> Path:
    command = [TOOLS / "optimum-cli", "export", "openvino", "--task", "image-text-to-text", "--weight-format", "int8"]
    measure([*command, "--model", source, fresh(name)], FOLDER)
    return FOLDER / name


def side_by_side(title: str, contestants: dict, runs: int) -> list[Answer]:
    """They take turns, so that a slow minute of the machine hits each alike."""
    rounds = [[answer() for answer in contestants.values()] for _ in range(runs)]
    answers = [typical(list(its_answers)) for its_answers in zip(*rounds, strict=True)]
    table(title, "", "First token", "Of it images", "Tokens/s", "Load", "Peak memory")
    for name, answer in zip(contestants, answers, strict=True):
        images = f"{answer.images:.1f} s" if answer.images else ""
        times = f"{answer.first_token:.1f} s", images, f"{answer.tokens_per_second:.0f}", f"{answer.load:.1f} s"
        row(name, *times, f"{answer.memory / 1e9:.2f} GB")
    require(equal_prompts=len({answer.prompt_tokens for answer in answers}) == 1)
    return answers


def print_limit(source: Path, patches: int, images: int, answer: Answer) -> None:
    rate = operations_per_second()
    seconds = needed_operations(source, patches, images, answer.prompt_tokens) / rate
    row(f"The matrix products alone, at {rate / 1e12:.2f} TFLOP/s", f"{seconds:.1f} s", *[""] * 4)


def require_equal_in_f32(ours: Path, theirs: Path, images: list[Path]) -> None:
    """Random weights repeat one token whatever they see, so the scores are compared too."""
    first, second = (in_openvino(model, images, 40, **EXACT) for model in (ours, theirs))
    print(f"\nIn f32, the log-probability of 40 tokens is {first.score:.4f} and {second.score:.4f}.")
    require(equal_tokens=first.text == second.text, equal_scores=abs(first.score - second.score) < 0.01)


def share_read(answer: Answer, words: list[str]) -> float:
    read = re.sub(r"<[^>]*>", " ", answer.text).split()[:-1]
    return difflib.SequenceMatcher(None, read, words[: len(read)], autojunk=False).ratio() if read else 0.0


def docling() -> None:
    if llama_cpp.SOURCE is None:
        raise SystemExit("Set LLAMA_CPP to the folder of llama.cpp's source, with llama-server built in it.")
    source = Path(snapshot_download(DOCLING))
    image, words = page(A4)
    ours = built(source, "docling")
    llama_cpp.convert(source, fresh("docling-gguf"))
    contestants = {
        "vlmconvert, in GenAI": partial(in_openvino, ours, [image], 200),
        "optimum-cli, in optimum-intel": partial(in_openvino, exported(source, "theirs"), [image], 200, "optimum"),
        "llama.cpp, Q8_0": partial(in_llama_cpp, FOLDER / "docling-gguf", [image], 200),
    }
    answers = side_by_side("granite-docling, an A4 page, 200 tokens", contestants, RUNS)
    fast, _, peer = answers
    print_limit(source, 1024, 13, fast)
    shares = [share_read(answer, words) for answer in answers]
    print(f"\nOf the words that they reach, they read {', '.join(f'{share:.0%}' for share in shares)} rightly.")
    require_equal_in_f32(ours, without_speedups(source, "theirs"), [image])
    require(  # optimum-cli's export has the wrong patch positions, and may read less
        answers_agree=min(shares[0], shares[2]) > 0.95,
        first_token=peer.first_token >= 3 * fast.first_token,
        tokens_per_second=fast.tokens_per_second >= peer.tokens_per_second,
        memory=fast.memory <= 1.2e9,
    )


def _beside_optimum_cli(title: str, source: Path, size: tuple[int, int], count: int) -> float:
    images = pages(size, count)
    models = {"vlmconvert": built(source, "ours"), "optimum-cli": exported(source, "theirs")}
    contestants = {f"{name}, in GenAI": partial(in_openvino, model, images, 20) for name, model in models.items()}
    fast, slow = side_by_side(title, contestants, 1)
    print_limit(source, size[0] * size[1] // 14**2, count, fast)
    require_equal_in_f32(*models.values(), [*pages((448, 308), 2), *pages((196, 504), 1)])
    return slow.first_token / fast.first_token


def qwen() -> None:
    title = "Qwen2.5-VL-3B's encoder with 2 language layers, 1344x1008"
    windows = _beside_optimum_cli(title, checkpoint("qwen2.5-vl-3b", 0, 2), (1344, 1008), 1)
    title = "Qwen2-VL-2B's widths with 4 encoder and 2 language layers, 8 images of 896x672"
    images = _beside_optimum_cli(title, checkpoint("qwen2-vl-2b", 0, 2, 4), (896, 672), 8)
    require(windows=windows >= 2, images=images >= 2)


def qwen_whole() -> None:
    """The build without its passes has optimum-cli's weights, whose export of this model needs more memory."""
    source = checkpoint("qwen2.5-vl-3b", 0, 36)
    ours, images = built(source, "ours"), pages((1344, 1008), 1)
    models = {"vlmconvert": ours, "without its passes": without_speedups(source, "theirs")}
    contestants = {name: partial(in_openvino, model, images, 20) for name, model in models.items()}
    fast, _ = side_by_side("Qwen2.5-VL-3B, 1344x1008", contestants, 1)
    print_limit(source, 6912, 1, fast)
    photo = partial(in_openvino, ours, pages(PHOTO, 1), 20, **IN_F32)
    (answer,) = side_by_side("The same with a phone photo, without bf16", {"vlmconvert": photo}, 1)
    report = vlmconvert.validate(ours, image_size=PHOTO, select=["MEM", "PROMPT"])
    print(f"\nIt is seen as {report.budget.photo_size}, and the estimate is {byte_size(report.memory.total)}.")
    require(fits_a_laptop=answer.memory < 14e9)


def scaling() -> None:
    sources = {
        "Qwen2.5-VL-3B with 8 encoder and 2 language layers": (checkpoint("qwen2.5-vl-3b", 0, 2, 8), (1274, 956)),
        "granite-docling": (Path(snapshot_download(DOCLING)), A4),
    }
    for title, (source, usual) in sources.items():
        model = built(source, "ours", target={"memory": "64GB"})  # so that no image is capped
        table(f"{title}, without bf16", "Images", "Their time", "Their work", "Peak memory", "Estimate")
        first = None
        large = tuple(round(side * 10**0.5) for side in usual)
        for size, count in ((usual, 1), (usual, 4), (usual, 16), (large, 1)):
            answer = in_openvino(model, pages(size, count), 2, **IN_F32)
            patches, parts = (1024, 13) if usual == A4 else (4 * round(size[0] / 28) * round(size[1] / 28), 1)
            work = needed_operations(source, patches, parts * count, 0)
            first = first or (answer.images, work)
            estimate = vlmconvert.validate(model, image_size=size, images=count, select=["MEM"]).memory.total
            growth = f"{answer.images:.1f} s, {answer.images / first[0]:.1f}x", f"{work / first[1]:.1f}x"
            row("{} of {}x{}".format(count, *size), *growth, byte_size(answer.memory), byte_size(estimate))
