"""One sample that a model cannot take does not end a run, and a model that fails is not excused by its samples."""

import pytest
from PIL import Image

import vlmconvert
from tests.support import damage
from tests.support.store import build_from, by_optimum
from vlmconvert.core.cache import Part, cache_folder

QWEN = "qwen2_5_vl"
TOKENS = 3


def write_samples(folder, *rows):
    """Each row lists the sizes of its images."""
    for width, height in {size for sizes in rows for size in sizes}:
        Image.new("RGB", (width, height), (width % 256, 40, 200)).save(folder / f"{width}x{height}.png")
    cells = ("|".join(f"{width}x{height}.png" for width, height in sizes) for sizes in rows)
    (folder / "samples.csv").write_text("image,prompt,answer\n" + "".join(f"{cell},What?,blue\n" for cell in cells))
    return folder / "samples.csv"


@pytest.mark.slow
def test_the_source_answers_the_other_samples_and_only_their_text_is_kept(store, tmp_path):
    samples = write_samples(tmp_path, [(900, 3)], [(451, 449)])

    evaluation = vlmconvert.evaluate(store.build(QWEN), samples, against=store.checkpoint(QWEN), max_new_tokens=TOKENS)

    assert [[bool(answer.refusal) for answer in row.answers] for row in evaluation.rows] == [[True, False]] * 2
    kept = cache_folder(Part.RESUMABLE).glob("answers-*/*")
    assert 0 < max(path.stat().st_size for path in kept) < 1000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "size"),
    [(QWEN, (900, 3)), ("llava", (1, 1)), ("idefics3", (900, 3)), ("llava_next", (2000, 1)), ("gemma3", (2, 1))],
)
def test_a_build_compares_the_other_probes(store, tmp_path, family, size):
    quality = {"probes": write_samples(tmp_path, [size], [(112, 112)]), "answer_tokens": TOKENS}

    report = build_from(store.checkpoint(family), tmp_path / "out", {"quality": quality} | by_optimum(family)).report

    assert [probe.name for probe in report.quality.probes] == ["112x112.png"]
    assert any("1 probe left out" in skipped.reason for skipped in report.skipped)


@pytest.fixture
def square_only(store, copy_of):
    """It passes the quick checks, and its runtime fails on an image with another number of patches than 32x32."""
    folder = copy_of(store.export(QWEN))
    damage.graph(damage.MERGER, lambda model: model.reshape({"attention_mask": [1, 1024, 1024]}))(folder, store)
    return folder


def test_a_sample_on_which_the_runtime_fails_counts_as_wrong_and_the_rest_are_asked(square_only, tmp_path):
    samples = write_samples(tmp_path, [(448, 448)], [(56, 56)], [(449, 448)])

    (result,) = vlmconvert.evaluate(square_only, samples, max_new_tokens=TOKENS).results

    assert result.error is None
    assert [bool(answer.refusal) for answer in result.answers] == [False, True, False]
    assert result.answers[1].refusal.startswith("The runtime failed")


@pytest.mark.slow
def test_a_runtime_that_fails_on_most_samples_is_an_error(square_only, tmp_path):
    samples = write_samples(tmp_path, *([(56, 56 + number)] for number in range(7)))

    assert "The runtime failed" in vlmconvert.evaluate(square_only, samples).results[0].error


@pytest.mark.slow
def test_a_model_that_fails_on_two_images_does_not_pass_its_floors(store, square_only, tmp_path):
    samples = write_samples(tmp_path, [(448, 448)], [(448, 448), (449, 448)])
    (tmp_path / "r.yaml").write_text(f"source: {{model: '{store.checkpoint(QWEN)}'}}\nquality: {{image_tokens: 9999}}")

    with pytest.raises(vlmconvert.VlmconvertError, match="Comparing with the source: the worker failed"):
        vlmconvert.validate(square_only, against=tmp_path / "r.yaml", probes=samples, min_top1=0.5, select=["QUAL"])
