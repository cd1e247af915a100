"""Each rule against damage to a real export, and each error against what the real runtime then does."""

import functools
import re

import pytest

import vlmconvert
from tests.support import damage
from tests.support.cases import CASES, REPAIRED, WRONG
from tests.support.files import edit_json
from tests.support.runtime import OLD_RUNTIME, observe, observe_static
from vlmconvert.core.toolchains import provide
from vlmconvert.families import family_of
from vlmconvert.validators.rules import RULES

INT4 = ("--weight-format", "int4", "--ratio", "1.0")
TESTED_BELOW = {"RT002", "TOK007"}
PROVED_ELSEWHERE = {"SHAPE009"}
IN_TEST_FORM = {"SHAPE010"}
IN_TEST_MARKUP = {"TOK011"}
IN_TEST_PATHS = {"PATH001", "PATH002", "PATH003", "PATH004", "PATH005"}
IN_TEST_NPU = {"NPU001", "NPU003", "NPU004"}
IN_TEST_QUALITY = {"QUAL001", "QUAL002", "QUAL003"}
# These need a GPU or OVMS to fail, and cite their sources.
CITED = {"MEM001", "MEM002", "SET004"}


def checks_of_cases():
    """The first case of each rule is also tried with that rule alone, which is quick."""
    first = {case.rule: case for case in reversed(CASES)}
    yield from (pytest.param(case, {"select": [case.rule]}, id=f"{case}-alone") for case in first.values())
    yield from (pytest.param(case, {}, id=str(case), marks=pytest.mark.slow) for case in CASES)


@pytest.mark.parametrize(("case", "selection"), list(checks_of_cases()))
def test_one_cause_gives_one_finding(case, selection, store, copy_of):
    folder = copy_of(store.static(case.family) if case.static else store.export(case.family))
    case.damage(folder, store)

    ignored = [
        *case.target.get("ignore", ()),
        *{"SHAPE009", "TOK009", *IN_TEST_PATHS} - {case.rule},
    ]  # exports have these as they are
    report = vlmconvert.validate(folder, **case.target | {"ignore": ignored} | selection)

    assert [(finding.rule, finding.severity) for finding in report.findings] == [(case.rule, case.severity)], (
        report.findings
    )
    assert case.says in report.findings[0].message
    assert report.findings[0].fix
    assert bool(report.findings[0].repair) == (str(case) in REPAIRED)
    assert report.ok == (case.severity != "error")
    assert case.rule not in report.passed


@functools.cache
def undamaged(folder, family, **how):
    return observe(folder, family, **how)


@pytest.mark.parametrize("case", [case for case in CASES if case.proof and not case.static], ids=str)
@pytest.mark.slow
def test_the_runtime_really_fails_or_answers_wrongly(case, store, copy_of):
    folder = copy_of(store.export(case.family))
    case.damage(folder, store)
    how = {"runtime": family_of(case.family).runtimes[0], **case.observed_with}
    how |= {key: case.target[key] for key in ("runtime", "device") if key in case.target}

    outcome = observe(folder, case.family, **how)

    if not isinstance(outcome, str):
        outcome = (
            WRONG if outcome["text"] != undamaged(store.export(case.family), case.family, **how)["text"] else "is fine"
        )
    assert re.search(case.proof, outcome, re.DOTALL), outcome


@pytest.mark.slow
@pytest.mark.parametrize("case", [case for case in CASES if case.proof and case.static], ids=str)
def test_the_static_graphs_really_fail(case, store, copy_of):
    folder = copy_of(sound := store.static(case.family))
    case.damage(folder, store)

    outcome = observe_static(folder, case.family, like=sound)

    assert re.search(case.proof, str(outcome), re.DOTALL), outcome


@pytest.mark.parametrize("accident", ["failed: ImportError: No module named 'torch'", "crashed (Killed)", "is fine"])
def test_no_proof_is_met_by_an_accident(accident):
    assert [str(case) for case in CASES if case.proof and re.search(case.proof, accident)] == []


def test_every_rule_has_a_case_and_every_error_a_proof():
    elsewhere = TESTED_BELOW | IN_TEST_NPU | IN_TEST_QUALITY | IN_TEST_MARKUP | IN_TEST_PATHS | IN_TEST_FORM
    assert {case.rule for case in CASES} | elsewhere == {rule.code for rule in RULES}
    errors = {
        rule.code for rule in RULES if rule.severity == "error" and not rule.code.startswith(("RUN", "QUAL", "PATH"))
    }
    assert errors - {case.rule for case in CASES if case.proof} == {
        *(*TESTED_BELOW, *PROVED_ELSEWHERE, *IN_TEST_FORM, *IN_TEST_NPU, *CITED),
        "PROMPT011",  # no verdict
    }


def test_asymmetric_int4_is_refused_for_the_npu(store):
    folder = store.export("llava", *INT4, "--group-size", "64")

    (finding,) = vlmconvert.validate(folder, device="npu", ignore=["TOK009"]).findings

    assert (finding.rule, finding.actual) == ("NPU001", "int4 asymmetric group 64")
    assert vlmconvert.validate(folder, ignore=["TOK009"]).findings == ()


@pytest.mark.slow
def test_group_size_32_is_a_warning_and_fails_only_where_the_plugin_unpacks_it(store):
    folder = store.export("llava", *INT4, "--sym", "--group-size", "32")
    unpacking = {"DEVICE_PROPERTIES": {"NPU": {"NPUW_DCOFF_TYPE": "f16", "NPUW_DCOFF_SCALE": "YES"}}}

    (finding,) = vlmconvert.validate(folder, device="npu", ignore=["TOK009"]).findings

    assert (finding.rule, "multiple of 64" in finding.message) == ("NPU002", True)
    assert observe(folder, "llava", device="npu")["tokens"]
    assert "% 64" in observe(folder, "llava", device="npu", extra=unpacking)


@pytest.mark.slow
def test_a_newer_tokenizer_really_crashes_an_older_runtime(store):
    assert "crashed (Segmentation fault)" in observe(store.export("llava"), "llava", packages=provide(OLD_RUNTIME))


def test_generation_really_runs_past_a_token_that_is_not_listed_as_a_stop(store, copy_of):
    folder = copy_of(store.export("llava"))
    unstopped = observe(folder, "llava")
    edit_json(folder / "generation_config.json", eos_token_id=unstopped["tokens"][1])

    stopped = observe(folder, "llava")

    assert (len(unstopped["tokens"]), unstopped["finished"]) == (12, False)
    assert len(stopped["tokens"]) <= 2
    assert stopped["finished"]


@pytest.mark.slow
def test_a_prompt_limit_above_the_chunk_size_really_cures_a_stray_cache_reader(store, copy_of):
    folder = copy_of(store.export("llava"))
    damage.reads_cache(folder, store)
    chunked = {"DEVICE_PROPERTIES": {"NPU": {"MAX_PROMPT_LEN": 2048}}}

    assert observe(folder, "llava", device="npu", extra=chunked)["text"] == observe(folder, "llava")["text"]


@pytest.mark.slow
def test_a_head_that_is_not_cut_off_really_may_read_an_input(store, copy_of):
    folder = copy_of(store.export("llava"))
    damage.reads_input("inputs_embeds")(folder, store)
    whole = {"DEVICE_PROPERTIES": {"NPU": {"NPUW_LLM_SHARED_HEAD": "NO"}}}

    assert vlmconvert.validate(folder, device="npu", properties=whole).ok
    undamaged = observe(store.export("llava"), "llava", device="npu")
    assert observe(folder, "llava", device="npu", extra=whole)["text"] == undamaged["text"]


@pytest.mark.slow
def test_for_gemma_3_no_prompt_limit_cures_a_stray_cache_reader(store, copy_of):
    folder = copy_of(store.export("gemma3"))
    damage.reads_cache(folder, store)
    raised = {"DEVICE_PROPERTIES": {"NPU": {"MAX_PROMPT_LEN": 2048}}}

    (finding,) = vlmconvert.validate(folder, device="npu", max_prompt_len=2048, select=["PARAM009"]).errors

    assert "MAX_PROMPT_LEN" not in finding.fix
    assert "undeclared parameters" in observe(folder, "gemma3", device="npu", extra=raised)


@pytest.mark.slow
def test_a_static_encoder_is_fine_where_every_image_is_resized_to_it(store, copy_of):
    folder = copy_of(store.export("llava"))
    damage.graph(damage.VISION, lambda model: model.reshape([1, 3, 56, 56]))(folder, store)

    assert vlmconvert.validate(folder, run=True, ignore=["TOK009", "PATH"]).findings == ()


def test_a_hole_of_one_mebibyte_is_found_by_sampling(store, copy_of):
    folder = copy_of(store.export("llava"))
    damage.embedding_table(16384, 128)(folder, store)
    damage.overwrite(folder / f"{damage.TEXT}.bin", 3_000_100, bytes(1 << 20))

    (finding,) = vlmconvert.validate(folder, select=["FILE"]).findings

    assert finding.rule == "FILE009"
    assert "1.0 MB of weights are zero, from byte 3,000,100" in finding.message


@pytest.mark.slow
def test_a_template_is_judged_as_the_pipeline_edits_it(store, copy_of):
    folder = copy_of(store.export("gemma3"))
    before = vlmconvert.validate(folder)
    damage.template(lambda text: text.replace("{{ message['content'] }}", "{{ message['content'] | trim }}"))(
        folder, store
    )

    report = vlmconvert.validate(folder, run=True, ignore=["TOK009", "PATH"])

    assert "| trim" in (folder / "chat_template.jinja").read_text()
    assert not report.findings
    assert report.budget.image_tokens == before.budget.image_tokens


def test_a_template_is_not_passed_for_a_release_that_did_not_try_it(store):
    report = vlmconvert.validate(store.export("llava"), runtime_version="2026.9")

    assert "PROMPT003" not in report.passed
    assert "2026.9" in next(skipped.reason for skipped in report.skipped if skipped.rule == "PROMPT003")
