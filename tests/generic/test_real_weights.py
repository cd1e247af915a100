"""granite-docling and SmolVLM2 in the generic form, with their own weights and all their tiles."""

import inspect
import json

import pytest

from tests.generic import pages
from tests.generic.stored import TOOLCHAIN, in_format
from tests.support.paths import PATHS
from tests.support.store import build_from, python
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import model_for
from vlmconvert.runtime.genai_session import GenAISession
from vlmconvert.runtime.paths import exact_load

pytestmark = pytest.mark.slow
MODELS = {
    "docling": ("ibm-granite/granite-docling-258M", "Convert this page to docling."),
    "smolvlm2": ("HuggingFaceTB/SmolVLM2-500M-Video-Instruct", "Read the text, or describe the picture."),
}


def expected(store, name):
    def ask(folder):
        folder.mkdir()
        (folder / "answers.json").write_text(python(TOOLCHAIN, "-m", "tests.generic.pages", *MODELS[name]))

    script = repr((MODELS[name], inspect.getsource(pages)))
    return json.loads(
        (store.once(f"pages-{name}", ask, by_vlmconvert=False, script=script) / "answers.json").read_text()
    )


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("path", ["paged", "sdpa", "ovms", "npu"])
def test_each_path_gives_the_tokens_of_transformers(store, name, path):
    source, question = MODELS[name]
    folder = store.once(f"fp32-{name}", lambda to: build_from(source, to, in_format("fp32"), checks="static"))
    target, backend = PATHS[path]
    session = GenAISession(exact_load(model_for(open_directory(folder), **target), backend, trust_remote_code=False))

    answers = []
    for image in pages.images():
        session.forget()
        answers.append(session.say(question, [image], pages.TOKENS))

    assert [[answer.prompt_tokens, answer.tokens] for answer in answers] == expected(store, name)
    assert "harbour dues" in answers[0].text.lower()


@pytest.mark.parametrize("name", MODELS)
def test_an_int8_build_compiles_for_lunar_lake(tmp_path, name):
    settings = in_format("int8") | {"target.device": "npu", "target.npu": "lunar-lake"}

    report = build_from(MODELS[name][0], tmp_path / "out", settings, checks="static").report

    assert {entry.npu for entry in report.compiles} == {"lunar-lake"}
    assert all(entry.ok for entry in report.compiles)
    assert "NPU003" in report.passed
