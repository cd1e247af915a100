"""The passes for speed change no result, go only where they suit the device, and can be undone."""

import json

import numpy as np
import openvino
import pytest
from openvino import opset13

import vlmconvert
from tests.generic.stored import built
from tests.support.commands import invoke
from tests.support.files import hashes
from tests.support.paths import ALL_EQUAL, equal_tokens
from tests.support.store import build_from, everywhere, toolchain_of
from vlmconvert.convert.passes.tile_by_tile import loop_over_tiles
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.kinds import Speedup
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import model_for

QWEN = "qwen2_5_vl"
MERGER = "openvino_vision_embeddings_merger_model"
VISION = "openvino_vision_embeddings_model"
BOTH = ["window_attention", "image_by_image"]
IN_F32 = {"INFERENCE_PRECISION_HINT": "f32"}
WINDOWS = {
    "one whole window": [[64]],
    "short windows at the edges": [[64, 16, 32, 8]],
    "images of unequal sizes": [[4], [64, 64, 48], [16, 4]],
    "images that shrink and grow": [[64, 4], [32], [64, 64], [4]],
    "the empty windows of an older GenAI": [[64, 0, 0], [64, 0]],
}
"""For each image, the patches in each of its windows."""


def speedups(passes):
    return [name for name in passes if name in tuple(Speedup)]


def passes_of(folder):
    return speedups(json.loads((folder / "vlmconvert.json").read_text())["passes"])


def graph(folder, stem, form=""):
    return openvino.Core().read_model(folder / f"{stem}{form}.xml", folder / f"{stem}.bin")


def result(model, inputs):
    return openvino.compile_model(model, "CPU", IN_F32)(inputs)[0]


def mask_of(lengths):
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return np.where(owner[:, None] == owner, 0, -np.inf).astype(np.float32)[None]


def fed(model, images):
    """What both runtimes feed, what optimum-intel adds, and what GenAI adds."""
    random = np.random.default_rng(0)
    sizes, windows = [sum(image) for image in images], [length for image in images for length in image]
    firsts = np.cumsum([0, *sizes]) // 4
    common = {
        name: random.standard_normal((sum(sizes), model.input(name).partial_shape[1].get_length()), np.float32)
        for name in ("hidden_states", "rotary_pos_emb")
    }
    orders = [first + random.permutation(size // 4) for first, size in zip(firsts, sizes, strict=False)]
    common["window_index"] = np.concatenate(orders)
    masks = {"attention_mask": mask_of(sizes), "window_attention_mask": mask_of(windows)}
    bounds = {"cu_seq_lens": np.cumsum([0, *sizes]), "cu_window_seqlens": np.cumsum([0, *windows])}
    return common, masks, bounds


def assert_like_the_plain_graph(folder, images):
    fast, plain = graph(folder, MERGER), graph(folder, MERGER, ".plain")
    common, masks, bounds = fed(plain, images)
    expected = result(plain, common | masks)

    for given in (masks, bounds):
        np.testing.assert_allclose(result(fast, common | given), expected, atol=1e-4 * np.abs(expected).max())
    unmasked = result(plain, common | {name: np.zeros_like(mask) for name, mask in masks.items()})
    assert images == [[64]] or np.abs(unmasked - expected).max() > 1e-2 * np.abs(expected).max()


@pytest.mark.parametrize("images", WINDOWS.values(), ids=WINDOWS)
def test_qwens_encoder_gives_the_masked_result_from_masks_and_from_bounds(store, images):
    assert passes_of(store.build(QWEN)) == BOTH
    assert_like_the_plain_graph(store.build(QWEN), images)


@pytest.mark.parametrize("off", BOTH)
def test_each_of_qwens_passes_is_right_without_the_other(store, tmp_path, off):
    folder = build_from(
        store.export(QWEN), tmp_path / "out", everywhere(QWEN, "fp16") | {f"passes.{off}": False}
    ).directory

    assert {*passes_of(folder), off} == set(BOTH) != set(passes_of(folder))
    assert_like_the_plain_graph(folder, WINDOWS["images of unequal sizes"])


def test_no_attention_layer_reads_a_mask_over_all_patches(store):
    (loop,) = (node for node in graph(store.build(QWEN), MERGER).get_ops() if node.get_type_name() == "Loop")
    layers = [node for node in loop.get_function().get_ops() if node.get_type_name() == "ScaledDotProductAttention"]

    assert {str(layer.get_input_partial_shape(3)) for layer in layers} == {"[]", "[?,1,1,?]"}


def test_optimum_intel_still_runs_a_build_for_genai(store):
    expected = store.conversations(store.checkpoint(QWEN), toolchain_of(QWEN))

    assert equal_tokens(store.build(QWEN), "optimum", expected) == ALL_EQUAL


def tiles_with_blanks(edge):
    tiles = np.random.default_rng(0).standard_normal((7, 3, edge, edge), np.float32)
    tiles[[0, 3, 6]] = np.array([1, 0.5, -1])[:, None, None]
    tiles[2] = np.array([1, 0.5, -0.5])[:, None, None]
    tiles[6, 1, 5, 5] = 9  # one dot, so it is not blank
    return tiles


@pytest.mark.parametrize(
    "family", ["llava_next", *(pytest.param(name, marks=pytest.mark.slow) for name in ("phi3_v", "internvl_chat"))]
)
def test_tiles_give_the_same_rows_one_at_a_time(store, family):
    folder = store.build(family)
    model = model_for(open_directory(folder))
    tiles = tiles_with_blanks(model.layout(model.target.typical_image).encoder_input[-1])
    expected = result(graph(folder, VISION, ".plain"), tiles)

    rows = result(graph(folder, VISION), tiles)

    assert passes_of(folder) == ["tile_by_tile"]
    np.testing.assert_allclose(rows, expected, atol=1e-5 * np.abs(expected).max())


def test_a_blank_tile_is_encoded_once(store):
    model = graph(store.build("llava_next"), VISION)
    (loop,) = (node for node in model.get_ops() if node.get_type_name() == "Loop")

    encoded = result(openvino.Model([loop.input_value(2)], model.get_parameters()), tiles_with_blanks(16))

    assert np.array_equal(encoded, tiles_with_blanks(16)[[0, 1, 2, 4, 5, 6]])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("idefics3", ["tile_by_tile"]),
        *(
            pytest.param(name, ["tile_by_tile"], marks=pytest.mark.slow)
            for name in ("internvl", "llava_onevision", "aya_vision")
        ),
        pytest.param("qwen3_vl_moe", ["image_by_image"], marks=pytest.mark.slow),
    ],
)
def test_the_generic_form_has_them_too(store, name, expected):
    assert passes_of(built(store, name)) == expected


def each_by_itself(patches):
    return opset13.scaled_dot_product_attention(patches, patches, patches)


def attending_over_all(patches):
    return opset13.reshape(each_by_itself(opset13.reshape(patches, [1, -1, 4], False)), [-1, 12, 4], False)


def less_their_mean(patches):
    return opset13.subtract(patches, opset13.reduce_mean(patches, [0], True))


@pytest.mark.parametrize(
    ("layer", "is_looped"), [(each_by_itself, True), (attending_over_all, False), (less_their_mean, False)]
)
def test_an_encoder_that_mixes_its_tiles_is_left_alone(layer, is_looped):
    image = opset13.parameter([-1, 3, 4, 4], np.float32)
    patches = opset13.reshape(opset13.negative(image, name="pixels/tiles"), [-1, 12, 4], False)
    rows = opset13.matmul(layer(patches), np.ones((4, 4), np.float32), False, False)

    assert loop_over_tiles(openvino.Model([rows], [image]), True) == is_looped


@pytest.mark.parametrize(
    ("family", "device", "expected"),
    [
        (QWEN, "cpu", BOTH),
        (QWEN, "gpu", []),
        (QWEN, "npu", []),
        ("llava_next", "gpu", ["tile_by_tile"]),
        ("llava", "cpu", []),
    ],
)
def test_the_target_chooses(store, tmp_path, family, device, expected):
    recipe = tmp_path / "recipe.json"
    recipe.write_text(json.dumps({"source": {"model": str(store.checkpoint(family))}, "target": {"device": device}}))

    assert speedups(chosen.name for chosen in make_plan(load_recipe(recipe), "static", "auto").passes) == expected


def test_fix_adds_them_on_request_and_once(store, tmp_path):
    export = store.export(QWEN)
    invoke("fix", export, "-o", tmp_path / "unasked")

    done = invoke("fix", export, "-o", tmp_path / "fast", "--speed")

    assert (done.exit_code, passes_of(tmp_path / "unasked"), passes_of(tmp_path / "fast")) == (0, [], BOTH)
    assert (tmp_path / "fast" / f"{MERGER}.bin").read_bytes().startswith((export / f"{MERGER}.bin").read_bytes())
    assert_like_the_plain_graph(tmp_path / "fast", WINDOWS["images of unequal sizes"])
    assert "Nothing needed repair" in invoke("fix", tmp_path / "fast", "-o", tmp_path / "again", "--speed").stdout


def test_fix_gives_a_gpu_its_masks_back(store, tmp_path):
    folder = store.build(QWEN)
    (finding,) = vlmconvert.validate(folder, device="gpu", select=["PATH005"]).findings

    done = invoke("fix", folder, "-o", tmp_path / "gpu", "--device", "gpu")

    assert (finding.severity, done.exit_code, passes_of(tmp_path / "gpu")) == ("warning", 0, [])
    assert (tmp_path / "gpu" / f"{MERGER}.xml").read_bytes() == (folder / f"{MERGER}.plain.xml").read_bytes()
    assert vlmconvert.validate(tmp_path / "gpu", select=["PATH005", "FILE"]).findings == ()


def test_a_build_with_them_can_be_compressed_again(store, tmp_path):
    again = build_from(store.build(QWEN), tmp_path / "out", everywhere(QWEN, "int8"), checks="static")

    assert {part.format for part in again.submodels} == {"int8"}
    assert passes_of(again.directory) == BOTH


def test_a_second_build_takes_the_edit_from_the_cache(store, tmp_path):
    first, steps = store.build(QWEN), []

    again = build_from(
        store.checkpoint(QWEN), tmp_path / "out", everywhere(QWEN, "fp16"), checks="static", progress=steps.append
    )

    assert hashes(again.directory, f"{MERGER}.*") == hashes(first, f"{MERGER}.*")
    assert not any("for speed" in step.stage for step in steps)


def test_the_estimate_has_no_mask_and_one_image_in_the_encoder(store):
    def vision_bytes(folder, images):
        return vlmconvert.validate(folder, image_size="1120x1120", images=images, select=["MEM"]).memory.vision

    fast, plain = store.build(QWEN), store.export(QWEN)

    assert vision_bytes(fast, 8) < 8 * vision_bytes(plain, 1) < vision_bytes(plain, 8)
