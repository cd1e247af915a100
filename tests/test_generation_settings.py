"""What generation_config.json does to a comparison and to GenAI."""

import pytest

import vlmconvert
from tests.support.files import edit_json
from tests.support.scripted import PROMPTS_END, write_scripted
from tests.support.store import build_from, everywhere

GENERATION = "generation_config.json"
# A penalty for the second 4 turns 4040 into 407.
SCRIPT = {PROMPTS_END: {"4": 10}, "4": {"0": 10}, "0": {"4": 10, "7": 9.75}, "7": {"</s>": 10}}


@pytest.fixture
def penalized(store):
    """A source with a repetition penalty, and its build."""

    def make(folder):
        source = write_scripted(store.checkpoint("llava"), folder / "source", SCRIPT)
        edit_json(source / GENERATION, repetition_penalty=1.05)
        build_from(source, folder / "built", everywhere("llava", "fp32"), checks="static")
        (folder / "samples.csv").write_text("prompt,answer\nWhat is the total?,4040\n")

    return store.once("penalized", make, script=repr(SCRIPT))


def answers(folder, *directories, **options):
    evaluation = vlmconvert.evaluate(directories, folder / "samples.csv", max_new_tokens=4, **options)
    is_noted = any("without the repetition_penalty" in note for note in evaluation.notes)
    return [row.answers[0].answer for row in evaluation.rows], is_noted


@pytest.mark.parametrize("runtime", ["genai", pytest.param("optimum", marks=pytest.mark.slow)])
def test_a_penalty_applies_to_a_directory_alone_and_to_neither_side_of_a_comparison(penalized, runtime):
    built = penalized / "built"

    assert answers(penalized, built, runtime=runtime) == (["407"], False)
    assert answers(penalized, built, runtime=runtime, against=penalized / "source") == (["4040", "4040"], True)


def test_directories_keep_a_penalty_only_if_they_share_it(penalized, copy_of):
    built = penalized / "built"
    other = copy_of(built)
    assert answers(penalized, built, other) == (["407", "407"], False)

    edit_json(other / GENERATION, repetition_penalty=None)

    assert answers(penalized, built, other) == (["4040", "4040"], True)
