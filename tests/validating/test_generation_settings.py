"""What generation_config.json does to a comparison and to GenAI."""

import json

import openvino_genai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vlmconvert
from tests.support.files import edit_json
from tests.support.scripted import PROMPTS_END, write_scripted
from tests.support.store import build_from, everywhere
from vlmconvert.modeldir.generation_settings import refused_by_genai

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


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["genai", "optimum"])
def test_a_penalty_applies_to_a_directory_alone_and_to_neither_side_of_a_comparison(penalized, runtime):
    built = penalized / "built"

    assert answers(penalized, built, runtime=runtime) == (["407"], False)
    assert answers(penalized, built, runtime=runtime, against=penalized / "source") == (["4040", "4040"], True)


@pytest.mark.slow
def test_directories_keep_a_penalty_only_if_they_share_it(penalized, copy_of):
    built = penalized / "built"
    other = copy_of(built)
    assert answers(penalized, built, other) == (["407", "407"], False)

    edit_json(other / GENERATION, repetition_penalty=None)

    assert answers(penalized, built, other) == (["4040", "4040"], True)


CHOICES = {
    "do_sample": [True, False, "true"],
    "temperature": [0, 0.7, "0.7", None],
    "top_p": [0, 0.9, 1.5],
    "min_p": [0.1, 1],
    "num_beams": [1, 4],
    "num_beam_groups": [1, 2, 3],
    "diversity_penalty": [0, 0.5],
    "no_repeat_ngram_size": [0, 3],
    "repetition_penalty": [0, 1, 1.05],
    "presence_penalty": [0, 1.5, 3],
    "num_return_sequences": [1, 2],
    "min_new_tokens": [0, 8],
    "max_new_tokens": [0, 4, 100],
    "max_ngram_size": [0, 3],
}


def genai_takes(config, folder):
    (folder / GENERATION).write_text(json.dumps({"eos_token_id": 1, **config}))
    try:
        openvino_genai.GenerationConfig(folder / GENERATION).validate()
    except RuntimeError:
        return False
    return True


@settings(max_examples=400)
@given(config=st.fixed_dictionaries({}, optional={key: st.sampled_from(each) for key, each in CHOICES.items()}))
def test_genai_takes_what_remains_and_refuses_what_is_called_an_error(tmp_path_factory, config):
    folder = tmp_path_factory.getbasetemp()
    refused = list(refused_by_genai(config, 8192, on_npu=False))

    assert genai_takes({key: value for key, value in config.items() if key not in {r.key for r in refused}}, folder)
    assert not (any(each.is_certain for each in refused) and genai_takes(config, folder))


def test_a_build_removes_such_settings_and_a_users_program_runs(store, copy_of, tmp_path):
    source = copy_of(store.checkpoint("llava"))
    refused = {"num_beams": 3, "max_length": 5, "assistant_confidence_threshold": 0.4}
    edit_json(source / GENERATION, **refused, repetition_penalty=1.05)

    built = build_from(source, tmp_path / "out", checks="static")

    shipped = json.loads((built.directory / GENERATION).read_text())
    assert (shipped.keys() & refused.keys(), shipped["repetition_penalty"]) == (set(), 1.05)
    assert all(any(f"Removed {key}" in note for note in built.notes) for key in refused)
    assert openvino_genai.VLMPipeline(built.directory, "CPU").generate("What is it?", max_new_tokens=3).texts[0]
