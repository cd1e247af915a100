"""Idefics3 and SmolVLM see each patch where it is, although transformers 4.57 and optimum-intel move it."""

import pytest

import vlmconvert
from tests.support.commands import invoke
from tests.support.files import edit_json, hashes
from tests.support.runtime import observe, observe_static
from tests.support.store import build_from, everywhere
from vlmconvert.core.images import shape_image
from vlmconvert.families import family_of
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import model_for

FAMILY = "idefics3"
VISION = "openvino_vision_embeddings_model"
EDGE = 224
TOKENS = 20


def tokens_of(folder):
    return observe(folder, FAMILY, runtime="optimum", size=(EDGE, EDGE), tokens=TOKENS)["tokens"]


@pytest.mark.parametrize(("edge", "along"), [(112, range(8)), (56, (0, 2, 4, 6))])
def test_the_positions_span_the_learned_table(store, copy_of, edge, along):
    folder = copy_of(store.export(FAMILY))
    edit_json(folder / "preprocessor_config.json", max_image_size__longest_edge=edge)

    positions = family_of(FAMILY).patch_positions(model_for(open_directory(folder)).settings)

    assert positions.tolist() == [[8 * down + across for down in along for across in along]]


def test_a_build_is_right_in_optimum_intel(store):
    assert tokens_of(store.build(FAMILY)) == store.reference(FAMILY, EDGE, TOKENS)


@pytest.mark.slow
def test_the_static_graphs_are_right(store):
    answer = observe_static(store.static(FAMILY), FAMILY, size=(EDGE, EDGE), tokens=TOKENS)

    assert answer["tokens"] == store.reference(FAMILY, EDGE, TOKENS)


@pytest.mark.slow
@pytest.mark.parametrize("family", [FAMILY, "smolvlm"])
def test_the_source_of_a_comparison_is_right(store, tmp_path, family):
    shape_image("red", "circle", (EDGE, EDGE)).save(tmp_path / "circle.png")

    quality = vlmconvert.validate(store.build(family), against=store.checkpoint(family), probes=tmp_path).quality

    assert quality.top1 == 1
    assert quality.image_similarity > 0.9999


@pytest.mark.slow
def test_an_export_of_optimum_cli_is_refused_and_fixed_without_changing_a_weight(store, tmp_path):
    export = store.export(FAMILY)
    expected = store.reference(FAMILY, EDGE, TOKENS)

    refused = invoke("run", export, "--prompt", "?")
    fixed = invoke("fix", export, "-o", tmp_path / "fixed")

    assert (refused.exit_code, fixed.exit_code) == (1, 0)
    assert "SHAPE009" in refused.stderr
    assert "vlmconvert fix" in refused.stderr
    assert tokens_of(export) != expected
    assert tokens_of(tmp_path / "fixed") == expected
    assert (tmp_path / "fixed" / f"{VISION}.bin").read_bytes().startswith((export / f"{VISION}.bin").read_bytes())


@pytest.mark.slow
def test_evaluate_scores_such_an_export_and_names_the_fault(store, tmp_path):
    (tmp_path / "samples.csv").write_text("prompt,answer\nName a colour.,red\n")

    evaluation = vlmconvert.evaluate(store.export(FAMILY), tmp_path / "samples.csv", max_new_tokens=2)

    assert evaluation.ok
    assert any("SHAPE009" in note for note in evaluation.notes)


def test_a_directory_as_the_source_is_left_as_it_is(store, copy_of, tmp_path):
    source = copy_of(store.export(FAMILY))
    before = hashes(source)

    built = build_from(source, tmp_path / "out", everywhere(FAMILY, "fp16"), checks="static")

    assert "SHAPE009" in built.report.passed
    assert hashes(source) == before
