import re

import pytest

from tests.support.commands import invoke
from tests.support.explain_messages import MESSAGES
from vlmconvert.runtime.known_errors import KNOWN_ERRORS, recognize
from vlmconvert.validators.rules import RULES


@pytest.mark.parametrize(("message", "cause"), MESSAGES.items())
def test_each_known_message_gets_its_one_cause(message, cause):
    ((known, _),) = recognize(f"Traceback (most recent call last):\n{message}\n")

    assert cause in known.cause


def test_no_entry_is_untested_or_names_a_rule_that_is_gone():
    assert {recognize(message)[0][0] for message in MESSAGES} == set(KNOWN_ERRORS)
    assert {code for known in KNOWN_ERRORS for code in known.rules} <= {rule.code for rule in RULES}


def test_a_log_from_a_file_from_powershell_or_from_a_pipe(tmp_path):
    text = "loading\r\n\x1b[31mIncorrect weights in bin file!\x1b[0m\r\n"
    (log := tmp_path / "log.txt").write_bytes(text.encode("utf-16"))

    results = [
        invoke("explain", log),
        invoke("explain", "-", input=text),
        invoke("explain", "Incorrect weights in bin file!"),
    ]

    assert {result.stdout for result in results} == {results[0].stdout}
    assert [line.split(":")[0] for line in results[0].stdout.splitlines()] == ["found", "cause", "fix", "check"]


def test_an_unknown_message_is_said_to_be_unknown():
    result = invoke("explain", "-", input="The flux capacitor failed")

    assert (result.exit_code, "does not know" in result.stdout) == (1, True)


@pytest.mark.parametrize(
    ("log", "component", "check"),
    [
        (r"src\inference\src\cpp\core.cpp:1: src\plugins\intel_gpu\src\a.cpp:2: odd", "GPU plugin", "--device gpu"),
        ('File "/x/optimum/exporters/a.py"\nFile "/x/transformers/b.py"\nKeyError: 1', "transformers", "--dry-run"),
        ("[1][serving][error][a.cpp:3] odd", "Model Server", "--runtime ovms"),
        ("[1][serving][error] Check 'x' failed at src/cpp/src/sampler.cpp:3", "GenAI", "--run"),
    ],
)
def test_an_unknown_error_gets_the_innermost_component_and_its_check(log, component, check):
    result = invoke("explain", "-", input=log)

    said, command = result.stdout.splitlines()
    assert result.exit_code == 1
    assert said.endswith(f"{component}.")
    assert check in command


@pytest.mark.parametrize(
    "line",
    [
        "Generating up to 100 tokens",
        "Done!!!!!!",
        "status 400 in README.md",
        "{{ raise_exception('System role not supported') }}",
    ],
)
def test_an_ordinary_line_is_not_taken_for_a_known_error(line):
    assert recognize(line) == []


def test_a_wrapper_is_left_out_when_the_cause_is_in_the_log():
    log = "[GPU] CL_OUT_OF_RESOURCES\nRequest processing failed, check its correctness."

    ((known, _),) = recognize(log)

    assert "ran out of memory" in known.cause


@pytest.mark.parametrize("known", KNOWN_ERRORS, ids=lambda known: known.pattern[:30])
def test_every_repetition_is_bounded_so_that_the_time_is_linear(known):
    without_literals = re.sub(r"\\.|\[[^\]]*\]", "x", known.pattern)

    assert not re.search(r"[*+]|,\}", without_literals)


@pytest.mark.parametrize("word", ["PROMPT008", "prompt008", "prompt-over-budget"])
def test_a_rule_by_code_or_name(word):
    assert invoke("explain", word).stdout.startswith("PROMPT008 prompt-over-budget (error)")


def test_the_command_for_a_quality_rule_names_the_source():
    assert "validate DIR --against SOURCE --select QUAL002" in invoke("explain", "QUAL002").stdout


def test_a_mistyped_rule_gets_the_nearest():
    result = invoke("explain", "PROMT008")

    assert (result.exit_code, "Did you mean PROMPT008?" in result.stderr) == (2, True)
