"""nanoLLaVA, MAIRA-2 and MiniCPM-o. Each stand-in has the traits of its makers' code that get in a build's way."""

import json

import pytest

import vlmconvert
from tests.support.commands import invoke
from tests.support.files import edit_json, hashes
from tests.support.runtime import observe
from tests.support.store import RARER_REMOTE_CODE, build_from, everywhere, facts_of, python, toolchain_of
from vlmconvert.kinds import Device
from vlmconvert.modeldir.prompts import Prompter
from vlmconvert.runtime.load_options import IN_F32
from vlmconvert.runtime.sessions import Load

pytestmark = pytest.mark.slow
EDGE = {"llava-qwen2": 384, "maira2": 56}
TOKENS = 20


def in_torch(family, checkpoint):
    arguments = (family.replace("-", "_"), checkpoint, EDGE[family], TOKENS)
    return json.loads(python(toolchain_of(family), "-m", "tests.support.standin_reference", *arguments))


def in_openvino(family, folder, runtime):
    prompter = Prompter(facts_of(family), runtime == "genai")
    load = Load(folder, prompter, Device.CPU, properties=IN_F32, trust_remote_code=True)
    size = (EDGE[family], EDGE[family])
    return observe(folder, family, runtime=runtime, size=size, tokens=TOKENS, load=load)["tokens"]


@pytest.mark.parametrize("family", RARER_REMOTE_CODE)
def test_it_streams_to_the_weights_of_the_optimum_engine(store, tmp_path, family):
    overrides = {"submodels.language": {"weights": "int4", "group_size": 64}}

    streamed, whole = (
        build_from(store.checkpoint(family), tmp_path / engine, overrides, checks="static", engine=engine)
        for engine in ("stream", "optimum")
    )

    assert hashes(streamed.directory, "*_model.bin") == hashes(whole.directory, "*_model.bin")
    assert streamed.report.findings == ()


@pytest.mark.parametrize(
    ("family", "runtime"), [("llava-qwen2", "genai"), ("llava-qwen2", "optimum"), ("maira2", "optimum")]
)
def test_fp16_gives_the_greedy_tokens_of_torch(store, family, runtime):
    expected = in_torch(family, store.checkpoint(family))

    assert in_openvino(family, store.build(family), runtime) == expected
    assert len(set(expected)) > 3


def test_an_encoder_from_a_second_repository_is_not_streamed_into_the_cache(store, copy_of, tmp_path):
    late = copy_of(store.checkpoint("llava-qwen2"))
    edit_json(late / "config.json", encoder_comes_late=True)

    built = build_from(late, tmp_path / "out", everywhere("llava-qwen2", "fp16"), checks="static")

    assert "from outside the checkpoint" in " ".join(built.notes)
    assert in_openvino("llava-qwen2", built.directory, "genai") == in_torch("llava-qwen2", late)


def test_only_optimum_intel_needs_nanollavas_image_settings(store, copy_of):
    exported = copy_of(store.build("llava-qwen2"))
    for file in ("preprocessor_config.json", "vlmconvert.json"):
        (exported / file).unlink()

    assert in_openvino("llava-qwen2", exported, "genai") == in_torch("llava-qwen2", store.checkpoint("llava-qwen2"))
    assert "FILE001" in vlmconvert.validate(exported, runtime="genai").passed
    assert "FILE001" in [finding.rule for finding in vlmconvert.validate(exported, runtime="optimum").findings]


def test_minicpm_o_answers_like_minicpm_v_with_the_same_weights(store):
    expected = observe(store.build("minicpmv"), "minicpmv", tokens=TOKENS)["tokens"]

    assert observe(store.build("minicpmo"), "minicpmo", tokens=TOKENS)["tokens"] == expected
    assert len(set(expected)) > 3


def test_minicpm_os_processor_loads_from_a_build_and_after_a_fix(store, copy_of, tmp_path):
    built = copy_of(store.build("minicpmo"))
    template = json.loads((built / "tokenizer_config.json").read_text())["chat_template"]
    load = "import sys, transformers as t; print(t.AutoProcessor.from_pretrained(sys.argv[1], trust_remote_code=True)"
    load += ".tokenizer.chat_template)"
    assert python(toolchain_of("minicpmo"), "-c", load, built) == f"{template}\n"
    edited = template.replace("You answer questions.", "You are brief.")
    (built / "chat_template.jinja").write_text(edited)

    result = invoke("fix", built, "-o", tmp_path / "fixed")

    assert result.exit_code == 0, result.output
    assert edited != template
    assert python(toolchain_of("minicpmo"), "-c", load, tmp_path / "fixed") == f"{edited}\n"
