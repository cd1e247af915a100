import pytest

from tests.support.commands import invoke
from vlmconvert.runtime.known_errors import KNOWN_ERRORS, recognize
from vlmconvert.validators.rules import RULES

# A message from a public report, and a word of the cause that it must get.
MESSAGES = {
    "Model references undeclared parameters: opset1::Parameter past_key_values.9.value": "KV cache inputs",
    "Model references undeclared parameters: opset1::Parameter beam_idx () -> (i32[?])": "paged attention",
    "Model references undeclared parameters: opset1::Parameter attention_mask": "paged attention",
    "Model references undeclared parameters: opset1::Parameter token_type_ids": "removed from the graph",
    "Check '*roi_begin <= *max_dim' failed at src/inference/src/dev/make_tensor.cpp:34": "static KV cache",
    "Prompt IDs size is less than tokenized history size": "kept its tokens",
    "Failed to compile. No more devices are left!": "NPU's compiler",
    "[GPU] ProgramBuilder build failed!": "lack of memory",
    "RuntimeError: bad_function_call": "u8 KV cache",
    "clSetKernelArg, error code: -49 CL_INVALID_ARG_INDEX": "u8 KV cache",
    "level_zero backend failed with error: 40 (UR_RESULT_ERROR_OUT_OF_RESOURCES)": "in flight",
    "    image_grid_thw[image_index][0],\nIndexError: list index out of range": "placeholders",
    "IndexError: list index out of range": "placeholders",
    "Maximum required is 4.53.3, got: 5.5.4": "transformers",
    "ImportError: cannot import name 'SlidingWindowCache' from 'transformers.cache_utils'": "transformers",
    "AttributeError: 'DynamicCache' object has no attribute 'get_usable_length'": "transformers",
    'Could not open the file: "openvino_tokenizer.xml"': "is missing",
    "Neither tokenizer nor detokenzier models were provided": "is missing",
    "Unsupported 'qwen3_vl' VLM model type": "does not know the family",
    "container exited with code 139": "newer than the runtime",
    "Channel size 4304 should be divisible by size of group 128": "does not divide",
    "DatasetNotFoundError: Dataset 'ucla-contextual/contextual_test' doesn't exist on the Hub": "calibration set",
    "Answer: !!!!!!!!!!!!": "overflowed",
    "No ScaledDotProductAttention operation observed in the graph": "eager attention",
    "Port for tensor name input_ids was not found.": "loaded as a text model",
    "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST": "driver",
    "400 Client Error: Bad Request for url: /api/validate-yaml": "model card",
    '"base_model" with value "/home/me/model" is not valid': "local path",
    "VLM pipeline on NPU may only process input embeddings up to 1024 tokens. 1300 is passed": "MAX_PROMPT_LEN",
    "Unsupported property MAX_PROMPT_LEN by CPU plugin": "flat property",
    "RuntimeError: basic_ios::clear: iostream error": "disk filled up",
    "'language_model/aten::reshape': input data (1.128) conflicts with the reshape pattern (1.18.128)": "Qwen3-VL",
    "Check 'token_idx < seq_len' failed at src/cpp/src/sampling/sampler.cpp:933": "Qwen3-VL",
    "Killed": "out of memory",
    "Unable to read the model: openvino_language_model.xml": "cut short",
    "Chat template not loaded correctly, so it cannot be applied": "template",
    "Minja failed to apply chat template. Possible solutions are": "template",
    "StopLocationVerifierPass Pass failed : Found 40 duplicated names": "asymmetric int4",
    "ConvertViewOpsToDeclarations Pass failed : Can't convert 4 Bit to Byte": "asymmetric int4",
    "OneShotBufferizeVPU2VPUIP failed : Unsupported DequantizeOp configuration: !VPU": "asymmetric int4",
    "Failed to compile Model0_prefill_FCEW001__0 for all devices in [NPU]": "few layers",
    "Model references undeclared parameters: opset1::Parameter Parameter_10422 () -> (f16[1,2,1,32])": "into pieces",
    "Unsupported data type 'nf4'": "Meteor Lake",
    "[vpux-compiler] FeasibleAllocation Pass failed : Value 'Operation result #1": "cannot lay out",
    "Upper bounds were not specified, got the default value": "dynamic shapes",
    "to_shape was called on a dynamic shape.": "dynamic shapes",
    "input_ids token out of bounds": "repetition penalty",
    "[GPU] Exceeded max size of memory object allocation: requested 5 GB": "attention mask",
    "Cannot infer the task from a local directory yet": "task",
    "ValueError: Unrecognized image processor in ./my-tune": "processor files",
    "Incorrect weights in bin file!": "Git LFS",
}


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
    assert [line.split(":")[0] for line in results[0].stdout.splitlines()] == ["found", "cause", "cure", "check"]


def test_an_unknown_message_is_said_to_be_unknown():
    result = invoke("explain", "-", input="The flux capacitor failed")

    assert (result.exit_code, "does not know" in result.stdout) == (1, True)


@pytest.mark.parametrize("word", ["PROMPT008", "prompt008", "prompt-over-budget"])
def test_a_rule_by_code_or_name(word):
    assert invoke("explain", word).stdout.startswith("PROMPT008 prompt-over-budget (error)")


def test_the_command_for_a_quality_rule_names_the_source():
    assert "validate DIR --against SOURCE --select QUAL002" in invoke("explain", "QUAL002").stdout


def test_a_mistyped_rule_gets_the_nearest():
    result = invoke("explain", "PROMT008")

    assert (result.exit_code, "Did you mean PROMPT008?" in result.stderr) == (2, True)
