"""The arithmetic of layerwise rounding, held to the exported graphs, to transformers and to NNCF."""

import json

import numpy as np
import openvino
import pytest
import torch

from tests.support.store import WITH_CHECKPOINT
from vlmconvert.convert.compress.kernels import quantize_with_nncf
from vlmconvert.convert.layerwise.answers import Answering, with_answers
from vlmconvert.convert.layerwise.decoder import StreamedDecoder
from vlmconvert.convert.layerwise.entry import can_go_on
from vlmconvert.convert.layerwise.finished import VALUES, FinishedWeights
from vlmconvert.convert.layerwise.held_out import read_through
from vlmconvert.convert.layerwise.passages import Chunk, Chunks
from vlmconvert.convert.layerwise.rounding import Moments, fitted, plainly_rounded
from vlmconvert.convert.layerwise.shape import read_shape
from vlmconvert.convert.layerwise.spill import Spill
from vlmconvert.convert.source.decoder_tensors import decoder_tensors
from vlmconvert.convert.source.weight_files import tensors_in
from vlmconvert.convert.weights.tensor_reader import TensorReader
from vlmconvert.core.images import shape_image
from vlmconvert.evaluation.processor_scorer import ProcessorScorer
from vlmconvert.evaluation.scorers import ScoredModel
from vlmconvert.families import family_of
from vlmconvert.kinds import I4
from vlmconvert.modeldir.rotation import rotated, rotated_back
from vlmconvert.runtime.load_options import EXACT

COVERED = [family for family in WITH_CHECKPOINT if family_of(family).decoder]


def decoder_of(store, name):
    folder = store.checkpoint(name)
    family = family_of(name)
    shape = read_shape(json.loads((folder / "config.json").read_text()), family)
    return StreamedDecoder(decoder_tensors(tensors_in(folder), family), shape, TensorReader(folder).view, "cpu")


def random_prompt(decoder, length, levels=0):
    """With an image of 12 tokens, whose positions differ by axis."""
    chance = torch.Generator().manual_seed(length)
    width = decoder.tensors.table.shape[1]
    positions = torch.arange(length)[:, None].repeat(1, max(decoder.shape.position_axes) + 1)
    positions[4:16, 1:] = torch.randint(4, 16, positions[4:16, 1:].shape, generator=chance)
    is_image = (torch.arange(length) >= 4) & (torch.arange(length) < 16)
    features = torch.randn(12, levels, width, generator=chance)
    return Chunk(
        torch.randn(length, width, generator=chance),
        positions,
        is_image,
        torch.ones(length, dtype=bool),
        features,
        [length],
    )


def logits_of(decoder, samples, tmp_path):
    spill = Spill(tmp_path, "cpu")
    return decoder.logits(torch.cat(read_through(decoder, Chunks(spill, "read-by-test", samples), spill).streams))


@pytest.mark.parametrize("family", COVERED)
def test_the_streamed_decoder_gives_the_exported_graphs_logits(store, tmp_path, family):
    decoder = decoder_of(store, family)
    graph = openvino.Core().compile_model(store.build(family) / "openvino_language_model.xml", "CPU", EXACT)
    ports = {name: port for port in graph.inputs for name in port.names}
    vision = json.loads((store.checkpoint(family) / "config.json").read_text()).get("vision_config", {})
    prompt = random_prompt(decoder, 600, len(vision.get("deepstack_visual_indexes", ())))  # past Gemma's window
    positions = prompt.positions.T
    inputs = {
        "inputs_embeds": prompt.rows[None],
        "attention_mask": torch.ones(1, 600, dtype=torch.int64),
        "beam_idx": torch.zeros(1, dtype=torch.int32),
        "position_ids": positions[:, None] if len(positions) > 1 else positions,
        "token_type_ids": prompt.is_image[None].long(),
        "visual_pos_masks": prompt.is_image[None],
        "deepstack_visual_embeds": prompt.features.transpose(0, 1),
    }

    expected = graph({name: value.contiguous().numpy() for name, value in inputs.items() if name in ports})["logits"][0]

    assert np.abs(logits_of(decoder, [prompt], tmp_path).numpy() - expected).max() < 2e-3 * np.abs(expected).max()


@pytest.mark.parametrize("family", ["gemma3", "qwen3_vl", "phi3_v"])
def test_answering_from_the_cache_on_disk_equals_reading_the_whole_text(store, tmp_path, family):
    decoder = decoder_of(store, family)
    prompts = [random_prompt(decoder, length, levels=1) for length in (510, 20, 700)]
    spill = Spill(tmp_path, "cpu")
    answering = Answering(decoder, Chunks(spill, "prompts", prompts), spill, 6)
    seen = []
    logits = decoder.logits
    decoder.logits = lambda stream: seen.append(logits(stream)) or seen[-1]

    answering.read_prompts(lambda *_: None)
    answers = answering.write((), lambda *_: None)

    stepwise = torch.stack(seen, 1).flatten(0, 1)
    whole = logits_of(decoder, with_answers(decoder, iter(prompts), answers), tmp_path)
    assert (stepwise - whole).abs().max() < 0.01 * whole.abs().max()


def test_answering_starts_again_if_its_keys_and_values_were_cut_short(store, tmp_path):
    decoder = decoder_of(store, "llava")
    spill = Spill(tmp_path, "cpu")
    answering = Answering(decoder, Chunks(spill, "prompts", [random_prompt(decoder, 20)]), spill, 6)
    answering.read_prompts(lambda *_: None)
    whole = (tmp_path / "cache-1").read_bytes()
    (tmp_path / "cache-1").write_bytes(whole[:100])

    answering.read_prompts(lambda *_: None)

    assert (tmp_path / "cache-1").read_bytes() == whole


@pytest.mark.parametrize("name", ["layer-0.npz", "work/prompt-0.npz", "work/streams-2-0"])
@pytest.mark.parametrize("damage", ["emptied", "cut short", "zeroed"])
def test_an_interrupted_fit_does_not_go_on_from_a_damaged_file(tmp_path, name, damage):
    spill = Spill(tmp_path / "work", "cpu")
    spill.save("streams-2-0", torch.ones(4096))
    for arrays in ("layer-0.npz", "work/prompt-0.npz"):
        np.savez(tmp_path / arrays, np.ones(4096))
    for left_by_a_kill in ("partial.npz", "work/partial", "work/cache-0"):
        (tmp_path / left_by_a_kill).write_bytes(b"no archive")
    assert can_go_on(tmp_path)

    data = (tmp_path / name).read_bytes()
    damaged = {"emptied": b"", "cut short": data[:8192], "zeroed": data[:4096] + bytes(4096) + data[8192:]}
    (tmp_path / name).write_bytes(damaged[damage])

    assert not can_go_on(tmp_path)


@pytest.mark.parametrize("width", [1, 64, 576, 3584])
def test_the_rotation_is_orthogonal_and_spreads_each_channel(width):
    matrix = rotated(np.eye(width, dtype=np.float32)[:300])

    assert np.allclose(matrix @ matrix.T, np.eye(len(matrix)), atol=1e-5)
    assert np.allclose(rotated_back(matrix), np.eye(width)[:300], atol=1e-5)
    assert np.abs(matrix).max() <= 1.001 * (2 / width) ** 0.5


def test_the_rotation_is_the_one_that_stored_models_have():
    assert rotated(np.array([1, 2, 3, 4], np.float32)).tolist() == pytest.approx([5.0, -2.0, -1.0, 0.0])


def test_plain_rounding_and_its_packing_are_nncfs(tmp_path):
    weight = torch.randn(16, 128, generator=torch.Generator().manual_seed(0))
    finished = FinishedWeights(tmp_path)

    finished.save(0, {"w": plainly_rounded(weight, 32)})

    theirs = quantize_with_nncf(weight.numpy().reshape(16, 4, 32), (2,), I4)
    assert (finished.array(0, "w" + VALUES) != theirs.values).mean() < 0.005  # ours divides by the f16 scale
    assert torch.equal(finished.load(0, "cpu")["w"].widened(), plainly_rounded(weight, 32).widened())


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("group_size", [-1, 32])
def test_feedback_lowers_the_error_on_new_inputs_and_in_the_directions_that_matter(group_size, precision):
    chance = torch.Generator().manual_seed(1)
    weight, mixing, reading = (torch.randn(size, generator=chance) for size in ((96, 128), (128, 128), (96, 96)))
    mixing *= 0.97 ** torch.arange(128)[:, None]
    reading *= 0.9 ** torch.arange(96)
    seen, new = torch.randn(2, 2000, 128, generator=chance) @ mixing

    def error(rounded):
        return float((new @ (rounded.widened() - weight).T @ reading).square().mean())

    def fit(directions):
        moments = Moments(96, 128, "cpu", precision)
        moments.add(seen, torch.zeros(len(seen), 96), torch.ones(len(seen)))
        return fitted(weight, moments, directions, group_size)

    assert error(fit(None)) < 0.5 * error(plainly_rounded(weight, group_size))
    assert error(fit(reading @ reading.T)) < 0.7 * error(fit(None))


def test_a_fit_moves_the_weights_towards_those_that_give_the_wanted_outputs():
    chance = torch.Generator().manual_seed(3)
    weight, change, seen = (torch.randn(size, generator=chance) for size in ((16, 64), (16, 64), (8000, 64)))
    moments = Moments(16, 64, "cpu")
    moments.add(seen, seen @ change.T, torch.ones(len(seen)))

    rounded = fitted(weight, moments, None, -1).widened()

    assert (rounded - weight - change).square().mean() < 0.05 * change.square().mean()


def test_rows_of_zeros_and_inputs_that_never_fire_stay_finite():
    weight = torch.randn(8, 64, generator=torch.Generator().manual_seed(2))
    weight[3] = 0

    rounded = fitted(weight, Moments(8, 64, "cpu"), torch.zeros(8, 8), -1).widened()

    assert (rounded[3] == 0).all()
    assert (rounded - weight).square().mean() < 0.02


@pytest.mark.parametrize("family", [name for name in COVERED if not family_of(name).remote_code])
def test_the_streamed_source_answers_as_the_loaded_one(store, family):
    folder = store.checkpoint(family)
    image = shape_image("red", "circle", (64, 64))

    loaded, streamed = (
        ProcessorScorer(
            ScoredModel(folder, family_of(family), folder, is_checkpoint=True, is_streamed=is_streamed), None
        ).answer("What?", [image], 4)
        for is_streamed in (False, True)
    )

    assert streamed.tokens == loaded.tokens
    assert np.allclose(streamed.logits, loaded.logits, atol=1e-4)
    assert np.allclose(streamed.image_rows, loaded.image_rows, atol=1e-4)
