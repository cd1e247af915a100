"""`prompt.tiles`, and SmolVLM in the form that GenAI runs."""

import json

import numpy as np
import openvino
import openvino_genai
import pytest
import transformers
from PIL import Image

import vlmconvert
from tests.support.commands import invoke
from tests.support.runtime import observe
from tests.support.store import build_from, everywhere, python, toolchain_of
from vlmconvert.core.images import shape_image
from vlmconvert.families import family_of

EDGE = 112
TOKENS = 20


@pytest.fixture
def one_tile(store):
    return store.one_tile()


@pytest.mark.slow
def test_genai_gives_the_tokens_of_the_source_without_image_splitting(store, one_tile):
    edit = f"vars(processor.image_processor).update(do_image_splitting=False, size={{'longest_edge': {EDGE}}})"
    unsplit = store.resaved("idefics3", "unsplit", f"{edit}; model.save_pretrained(to); processor.save_pretrained(to)")
    expected = json.loads(python(toolchain_of("idefics3"), "-m", "tests.support.reference", unsplit, EDGE, TOKENS))

    for backend in ("PA", "SDPA"):
        exact = {"KV_CACHE_PRECISION": "f32", "INFERENCE_PRECISION_HINT": "f32"}
        answer = observe(one_tile, "llava", backend=backend, size=(EDGE, EDGE), precision=exact, tokens=TOKENS)
        assert answer["tokens"] == expected


@pytest.mark.parametrize("parts", [[None, "Hi"], [None, None, "\nHi"], ["Before ", None, "after"], ["Text alone"]])
def test_the_template_writes_the_sources_prompt(store, one_tile, parts):
    processor = transformers.AutoProcessor.from_pretrained(store.checkpoint("idefics3"), do_image_splitting=False)
    content = [{"type": "text", "text": part} if part else {"type": "image"} for part in parts]
    prompt = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    images = [Image.new("RGB", (50, 90))] * parts.count(None)
    expected = processor(text=prompt, images=images or None, add_special_tokens=False)["input_ids"][0]
    tokenizer = openvino_genai.Tokenizer(one_tile)
    rows = "<image>" * 16
    numbers = iter(range(9))

    def rendered(image):
        text = "".join(part or image() for part in parts)
        return tokenizer.apply_chat_template([{"role": "user", "content": text}], True)

    in_genai = rendered(lambda: f"{rows}\n")
    in_ovms = rendered(lambda: f"<ov_genai_image_{next(numbers)}>\n")

    assert tokenizer.encode(in_genai).input_ids.data[0].tolist() == list(expected)
    assert in_ovms.replace("<ov_genai_image_0>", rows).replace("<ov_genai_image_1>", rows) == in_genai


def test_genai_sees_the_ends_of_a_long_image(one_tile):
    pipeline = openvino_genai.VLMPipeline(one_tile, "CPU", ATTENTION_BACKEND="SDPA")
    blank = np.full((600, 150, 3), 255, np.uint8)
    marked = blank.copy()
    marked[-40:] = 0

    first, again, other = (
        pipeline.generate("?", images=[openvino.Tensor(image)], max_new_tokens=1, logprobs=1).scores[0]
        for image in (blank, blank, marked)
    )

    assert first == again != other


def test_it_is_known_by_its_true_family_and_refused_for_optimum_and_as_a_source(one_tile, tmp_path):
    report = vlmconvert.validate(one_tile)

    assert (report.model_type, report.runtime, report.findings) == ("idefics3", "genai", ())
    assert report.budget.photo_size == f"{EDGE}x{EDGE}"
    assert "labelled as LLaVA" in invoke("run", one_tile, "--runtime", "optimum", "--prompt", "?").stderr
    with pytest.raises(vlmconvert.UsageError, match="cannot be converted again"):
        build_from(one_tile, tmp_path / "out", dry_run=True)


@pytest.mark.slow
@pytest.mark.parametrize("target", [{"runtime": "ovms"}, {"device": "npu"}])
def test_smolvlm2_builds_for_each_target_and_agrees_with_its_source(store, tmp_path, target):
    shape_image("red", "circle", (100, 160)).save(tmp_path / "a.png")
    settings = everywhere("smolvlm", "fp16") | {
        "prompt.tiles": 1,
        "target": target,
        "quality.probes": tmp_path / "a.csv",
    }
    (tmp_path / "a.csv").write_text("image,prompt\na.png,What is it?")

    built = build_from(store.checkpoint("smolvlm"), tmp_path / "out", settings)
    again = vlmconvert.validate(built.directory, against=store.checkpoint("smolvlm"), probes=tmp_path / "a.csv")

    assert again.quality.kl == pytest.approx(built.report.quality.kl)
    assert again.quality.kl < 0.01
    assert again.quality.image_similarity > 0.99


@pytest.mark.parametrize(
    ("family", "tiles", "says"),
    [
        ("idefics3", 1, "is seen as 112x112 in 16 tokens, where the source sees 224x224 in 80"),
        ("phi3_v", 1, "is seen as 336x252 in 313 tokens"),
        ("llava", 3, "has no effect"),
    ],
)
def test_the_plan_says_what_it_costs(store, tmp_path, family, tiles, says):
    assert says in build_from(store.checkpoint(family), tmp_path / "out", {"prompt.tiles": tiles}, dry_run=True).plan


@pytest.mark.parametrize(
    ("family", "settings", "says"),
    [
        ("qwen2_5_vl", {"prompt.tiles": 1}, "no setting for the number"),
        ("idefics3", {"target.runtime": "genai"}, "tiles: 1"),
    ],
)
def test_refusals(store, tmp_path, family, settings, says):
    with pytest.raises(vlmconvert.RecipeError, match=says):
        build_from(store.checkpoint(family), tmp_path / "out", settings, dry_run=True)


@pytest.mark.slow
def test_the_limit_reaches_the_config_too(store, tmp_path):
    """GenAI reads LLaVA-NeXT's grids from the preprocessor's settings, and optimum-intel from config.json."""
    source = store.checkpoint("llava_next")
    built = build_from(source, tmp_path / "out", {"prompt.tiles": 1}, checks="static").directory

    def grids(file):
        return json.loads(file.read_text())["image_grid_pinpoints"]

    assert grids(built / "config.json") == grids(built / "preprocessor_config.json") != grids(source / "config.json")


@pytest.mark.slow
@pytest.mark.parametrize("family", ["phi3_v", "minicpmv", "llava_next", "idefics3"])
def test_the_runtime_gives_a_large_image_fewer_tokens(store, tmp_path, family):
    runtime = family_of(family).runtimes[0].value
    settings = {"prompt.tiles": 1, "target.runtime": runtime}

    folder = build_from(store.checkpoint(family), tmp_path / "out", settings).directory

    capped, whole = (
        observe(each, family, runtime=runtime, size=(900, 900), tokens=1) for each in (folder, store.build(family))
    )
    assert capped["prompt_tokens"] < whole["prompt_tokens"]
