"""How GenAI treats the two carriers. No document promises it, so a release that differs must fail here."""

import numpy as np
import openvino
import openvino_genai
import pytest
from openvino import opset13 as op

from tests.generic.stored import built

WIDTH = 128


def where_equal(*pairs):
    """1 if each node has exactly these values, and else 0."""
    gaps = (op.subtract(op.convert(node, "f32"), np.float32(values)) for node, values in pairs)
    flat = op.concat([op.reshape(op.abs(gap), [-1], False) for gap in gaps], 0)
    return op.convert(op.less(op.reduce_max(flat, [0], True), np.float32(0.02)), "i64")


def replace_graph(folder, stem, rows, inputs):
    """With one that puts out `rows` rows of zeros."""
    zeros = op.broadcast(op.constant(np.float32(0)), op.concat([rows, op.constant(np.int64([WIDTH]))], 0))
    for parameter in inputs:
        parameter.output(0).get_tensor().set_names({parameter.get_friendly_name()})
    openvino.save_model(openvino.Model([zeros], inputs), folder / f"openvino_{stem}_model.xml", compress_to_fp16=False)


def prompt_tokens(folder, images):
    pipeline = openvino_genai.VLMPipeline(folder, "CPU", INFERENCE_PRECISION_HINT="f32")
    result = pipeline.generate("?", images=list(map(openvino.Tensor, images)), max_new_tokens=1)
    return result.perf_metrics.get_num_input_tokens()


@pytest.mark.parametrize("shape", [(7, 13), (1201, 33)])
def test_the_raw_carrier_hands_over_every_byte_and_takes_the_rows_that_come_back(store, copy_of, shape):
    folder = copy_of(built(store, "idefics3"))
    image = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    pixels = op.parameter([-1, 3], np.float32, name="pixel_values")
    grid = op.parameter([1, 3], np.int64, name="image_grid_thw")
    is_untouched = where_equal((pixels, image.reshape(-1, 3)), (grid, [[1, *shape]]))
    replace_graph(
        folder, "vision_embeddings", op.add(op.multiply(is_untouched, np.int64(40)), np.int64(1)), [pixels, grid]
    )

    assert prompt_tokens(folder, [image]) == prompt_tokens(folder, [255 - image]) + 40


@pytest.mark.slow
def test_the_carrier_with_three_axes_shows_each_images_end_and_each_squares_place(store, copy_of):
    folder = copy_of(built(store, "paddleocr_vl"))
    squares = op.parameter([-1, -1], np.float32, name="hidden_states")
    ends = op.parameter([-1], np.int32, name="cu_seq_lens")
    places = op.parameter([-1, 2], np.float32, name="rotary_pos_emb")
    expected_places = [
        [line, column] for lines, columns in ((2, 3), (4, 2)) for line in range(lines) for column in range(columns)
    ]
    fits = where_equal((ends, [0, 6, 14]), (places, expected_places), (op.shape_of(squares), [14, 3 * 28 * 28]))
    # A negative number of rows makes the graph fail.
    rows = op.subtract(op.multiply(fits, np.int64(15)), np.int64(1))
    replace_graph(folder, "vision_embeddings_merger", rows, [squares, ends, places])
    wide, tall = np.zeros((56, 84, 3), np.uint8), np.zeros((112, 56, 3), np.uint8)

    assert prompt_tokens(folder, [wide, tall]) > 14
    with pytest.raises(RuntimeError):
        prompt_tokens(folder, [tall, wide])
