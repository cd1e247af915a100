import json
import re
import shlex

import pytest

import vlmconvert
from tests.support import damage
from tests.support.cases import CASES, REPAIRED
from tests.support.commands import invoke
from tests.support.files import edit_json, hashes, overwrite
from tests.support.runtime import OLD_RUNTIME, observe, plain_answer

QWEN = "qwen2_5_vl"


@pytest.mark.slow
def test_every_safe_repair_in_one_go(store, copy_of, tmp_path):
    folder, mended = copy_of(store.export(QWEN)), tmp_path / "mended"
    settings = json.loads((folder / "preprocessor_config.json").read_text()) | {"max_pixels": 12845056}
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": settings}))
    edit_json(folder / "generation_config.json", eos_token_id=3)
    edit_json(folder / "tokenizer_config.json", chat_template="{{ messages[0]['content'] }}")
    damage.both(
        damage.remove("preprocessor_config.json", "openvino_detokenizer.*"), damage.encode("config.json", "utf-16")
    )(folder, store)
    before = hashes(folder)

    result = invoke("fix", folder, "-o", mended, "--max-prompt-len", 1024)

    assert result.exit_code == 0, result.output
    assert [line.split()[0] for line in result.stdout.splitlines()[:6]] == [
        "Saved",
        "Wrote",
        "Copied",
        "Converted",
        "Added",
        "Capped",
    ]
    assert hashes(folder) == before
    for weights in folder.glob("*_model.bin"):
        assert (mended / weights.name).read_bytes().startswith(weights.read_bytes())
    assert vlmconvert.validate(mended, run=True, ignore=["PATH004"]).findings == ()
    assert observe(mended, QWEN)["tokens"] == observe(store.export(QWEN), QWEN)["tokens"]
    assert observe(mended, QWEN, device="npu", size=(4032, 3024))["prompt_tokens"] <= 1024


def test_an_edit_of_the_template_file_reaches_genai(store, copy_of, tmp_path):
    folder = copy_of(store.export("llava"))
    damage.template(lambda template: "Be brief. " + template, in_ir=False)(folder, store)

    assert invoke("fix", folder, "-o", tmp_path / "mended").exit_code == 0

    assert observe(tmp_path / "mended", "llava")["prompt_tokens"] > observe(folder, "llava")["prompt_tokens"]


def test_damaged_weights_are_not_signed_anew(store, copy_of, tmp_path):
    folder = copy_of(store.build("llava"))
    overwrite(folder / "openvino_language_model.bin", 5000, b"x")

    result = invoke("fix", folder, "-o", tmp_path / "mended")

    assert result.exit_code == 1
    assert "nothing to fix safely" in result.stdout
    assert "FILE012" in result.stdout


def test_a_broken_file_of_another_tool_can_be_restored_in_the_copy(store, copy_of, tmp_path):
    folder, mended, weights = copy_of(store.export("llava")), tmp_path / "mended", "openvino_language_model.bin"
    whole = (folder / weights).read_bytes()
    (folder / weights).write_bytes(whole[:1000])
    assert "still has errors" in invoke("fix", folder, "-o", mended).stdout

    (mended / weights).write_bytes(whole)

    assert vlmconvert.validate(mended).ok
    assert invoke("fix", mended, "-o", tmp_path / "again").exit_code == 0
    assert "FILE012" in vlmconvert.validate(tmp_path / "again").passed


@pytest.mark.parametrize("output", [".", "inner", ".."])
def test_the_original_is_never_the_destination(store, copy_of, output):
    folder = copy_of(store.export("llava"))

    assert invoke("fix", folder, "-o", folder / output, "--force").exit_code == 2


@pytest.mark.slow
def test_a_tokenizer_for_an_older_runtime_loads_there(store, tmp_path):
    assert invoke("fix", store.export("llava"), "-o", tmp_path / "old", "--runtime-version", "2025.4").exit_code == 0

    assert plain_answer(OLD_RUNTIME, tmp_path / "old") == ["2025.4", "3"]


@pytest.mark.parametrize(
    ("rule", "target"), [("PROMPT008", {"max_prompt_len": 40}), ("RT002", {"runtime_version": "2025.2"})]
)
def test_fix_is_not_advised_where_it_cannot_help(store, rule, target):
    (finding,) = vlmconvert.validate(store.export("llava"), select=[rule], **target).findings

    assert not finding.repair
    assert "vlmconvert fix" not in finding.fix


@pytest.mark.slow
@pytest.mark.parametrize("case", [case for case in CASES if str(case) in REPAIRED], ids=str)
def test_the_advised_command_removes_the_finding(case, store, copy_of, tmp_path):
    folder = copy_of(store.export(case.family))
    case.damage(folder, store)
    (finding,) = vlmconvert.validate(folder, select=[case.rule], **case.target).findings
    options = re.match(r"Run `vlmconvert fix DIR -o NEW(.*?)`", finding.fix)[1]

    result = invoke("fix", folder, "-o", tmp_path / "fixed", *shlex.split(options))

    assert "Run `vlmconvert fix" not in result.stdout
    assert case.rule in vlmconvert.validate(tmp_path / "fixed", select=[case.rule], **case.target).passed


@pytest.mark.slow
def test_another_models_tokenizer_is_converted_again_from_a_plain_vocabulary(store, copy_of, tmp_path):
    folder = copy_of(store.export(QWEN))
    damage.borrow("llava", "openvino_tokenizer.xml", "openvino_tokenizer.bin")(folder, store)
    (folder / "tokenizer.json").unlink()
    (finding,) = vlmconvert.validate(folder, select=["TOK005"]).findings

    result = invoke("fix", folder, "-o", tmp_path / "fixed")

    assert finding.repair == "convert-tokenizer"
    assert "again, for TOK005" in result.stdout
    assert "TOK005" in vlmconvert.validate(tmp_path / "fixed").passed
