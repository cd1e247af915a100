"""A directory's answers on each path of a runtime, in f32 and with no validator in between."""

import itertools
import operator

from vlmconvert.core.progress import silent
from vlmconvert.core.workers import run_worker
from vlmconvert.kinds import Backend
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import model_for
from vlmconvert.runtime.generation_jobs import Answered, GenerationRequest, generate
from vlmconvert.runtime.load_options import packages_for
from vlmconvert.runtime.paths import exact_load, source_like_load
from vlmconvert.runtime.scenarios import COMPARED, COMPARED_TOKENS

PATHS = {
    "paged": ({"runtime": "genai", "device": "cpu"}, Backend.PAGED),
    "sdpa": ({"runtime": "genai", "device": "cpu"}, Backend.SDPA),
    "ovms": ({"runtime": "ovms", "device": "cpu"}, Backend.PAGED),
    "npu": ({"runtime": "genai", "device": "npu"}, Backend.DEFAULT),
    "optimum": ({"runtime": "optimum", "device": "cpu"}, Backend.DEFAULT),
}
ALL_EQUAL = {scenario.name: COMPARED_TOKENS for scenario in COMPARED}


def _answers(load, names):
    answers = {}

    def note(event):
        if isinstance(event, Answered):
            answers[event.scenario] = {"tokens": event.answer.tokens, "prompt_tokens": event.answer.prompt_tokens}

    scenarios = tuple(scenario for scenario in COMPARED if scenario.name in names)
    request = GenerationRequest(load, scenarios, None, COMPARED_TOKENS)
    run_worker(generate, request, on_event=note, packages=packages_for(load, silent))
    return answers


def in_the_sources_way(folder, names=ALL_EQUAL):
    """For a stand-in, which has no processor and cannot generate."""
    return _answers(source_like_load(model_for(open_directory(folder)), trust_remote_code=True), names)


def equal_tokens(folder, path, expected, **target):
    """By scenario, the tokens before the first difference. A prompt of another length has none."""
    stated, backend = PATHS[path]
    model = model_for(open_directory(folder), **stated, **target)
    counts = {}
    for name, ours in _answers(exact_load(model, backend, trust_remote_code=True), expected).items():
        theirs = expected[name]
        equal = len(list(itertools.takewhile(bool, map(operator.eq, ours["tokens"], theirs["tokens"]))))
        is_whole = ours["tokens"] == theirs["tokens"]  # an answer may end early
        counts[name] = (COMPARED_TOKENS if is_whole else equal) * (ours["prompt_tokens"] == theirs["prompt_tokens"])
    return counts
