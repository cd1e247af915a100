"""Messages of the runtimes and exporters, with their cause as far as it is known."""

import re
from dataclasses import dataclass

from vlmconvert.core.wording import shortened


@dataclass(frozen=True)
class KnownError:
    pattern: str
    cause: str
    fix: str
    check: str
    rules: tuple[str, ...] = ()


_VALIDATE = "vlmconvert validate DIR"
_ON_NPU = "vlmconvert validate DIR --device npu --run"
_COMPILE = "vlmconvert validate DIR --npu GENERATION"
_ON_GPU = "vlmconvert validate DIR --device gpu --run"
_BUDGET = "vlmconvert validate DIR --device npu --image-size WxH --max-prompt-len N"
_PLAN = "vlmconvert build RECIPE --dry-run"
_FIX = "Run `vlmconvert fix DIR -o NEW`"
_SMALLER_PROMPT = "Raise MAX_PROMPT_LEN or send smaller images; `vlmconvert fix` can cap their size."

KNOWN_ERRORS = (
    KnownError(
        r"undeclared parameters:[^\n]*past_key_values",
        "For the prompt, the NPU plugin removes the empty KV cache inputs and rewires the readers that it knows. This "
        "graph has another reader. Which exporters write one is not confirmed.",
        "Except for Gemma 3, a MAX_PROMPT_LEN above 1024 keeps them. Or export again with a current optimum-intel.",
        _ON_NPU,
        ("PARAM009",),
    ),
    KnownError(
        r"undeclared (parameters)?(?![^\n]*past_key_values)[^\n]*(beam_idx|attention_mask)",
        "The rewrite for paged attention or the NPU removed an input that something other than attention reads.",
        "Export again with a current optimum-intel. On a CPU or GPU, ATTENTION_BACKEND=SDPA avoids the rewrite.",
        "vlmconvert validate DIR --runtime ovms",
        ("PARAM008", "PARAM009"),
    ),
    KnownError(
        r"undeclared parameters: opset1::Parameter Parameter_\d+",
        "The NPU plugin lost an input of its own as it cut the graph into pieces. That happens with very small models.",
        "Try another prompt limit or weight format. If a full-size model does this, report it to OpenVINO.",
        _COMPILE,
        ("NPU003",),
    ),
    KnownError(
        r"undeclared parameters(?![^\n]*(past_key_values|beam_idx|attention_mask|Parameter_\d))",
        "A layer reads an input that a rewrite or an edit removed from the graph.",
        "Export again, and leave the graph as the exporter wrote it.",
        _VALIDATE,
        ("PARAM001", "PARAM008", "PARAM009", "PARAM010"),
    ),
    KnownError(
        r"roi_begin <= \*?max_dim",
        "The prompt, image tokens included, is longer than the NPU's static KV cache. OpenVINO 2025.1 did not check.",
        f"{_SMALLER_PROMPT} Later releases name the limit.",
        _BUDGET,
        ("PROMPT008", "PROMPT009"),
    ),
    KnownError(
        r"Prompt IDs size is less than tokenized history size|prompt_ids\.get_size\(\) >= tokenized_history",
        "An earlier prompt was refused as too long, and the pipeline kept its tokens. No other cause is known.",
        f"Create the pipeline anew. {_SMALLER_PROMPT}",
        _BUDGET,
        ("PROMPT008", "PROMPT009"),
    ),
    KnownError(
        r"may only process input embeddings up to|up to \d+ tokens",
        "Text, template and image tokens together are past MAX_PROMPT_LEN, which is 1024 unless set.",
        _SMALLER_PROMPT,
        _BUDGET,
        ("PROMPT008", "PROMPT009"),
    ),
    KnownError(
        r"language_model/aten::reshape[\s\S]{0,400}input data \(1\.\d+\) conflicts with the reshape pattern",
        "For a prompt without an image, GenAI 2026.4 gives Qwen3-VL a visual mask of one token, and the graph needs "
        "one for each. It shows only without paged attention.",
        "Use paged attention, the default on a CPU or GPU, or send an image. Another export does not help.",
        "vlmconvert validate DIR --run",
    ),
    KnownError(
        r"Check 'token_idx < seq_len' failed",
        "GenAI's sampler got scores for too few tokens. With Qwen3-VL in GenAI 2026.4, some machines show this for a "
        "prompt without an image, and only without paged attention.",
        "Use paged attention, the default on a CPU or GPU, or send an image.",
        "vlmconvert validate DIR --run",
    ),
    KnownError(
        r"Unsupported property (MAX_PROMPT_LEN|MIN_RESPONSE_LEN)",
        "A flat property goes to every plugin, and the CPU's does not know this one.",
        'Nest it: DEVICE_PROPERTIES={"NPU": {"MAX_PROMPT_LEN": 2048}}.',
        _ON_NPU,
    ),
    KnownError(
        r"No more devices are left|Failed to compile \S+ for all devices in \[NPU\]",
        "The NPU's compiler or its plugin refused a part of the model without a reason. Known causes are weights other "
        "than symmetric int4, an old driver, lack of memory, and a model of few layers, which it may cut up wrongly.",
        "Build with `target.device: npu`, and update the NPU driver.",
        _COMPILE,
        ("NPU001", "NPU003"),
    ),
    KnownError(
        r"Unsupported data type 'nf4'",
        "The NPU of Meteor Lake and Arrow Lake has no nf4.",
        "Build with `weights: int4`.",
        _COMPILE,
        ("NPU001",),
    ),
    KnownError(
        r"FeasibleAllocation Pass failed|MultiClusterStrategyAssignment Pass failed|UnrollPermuteDMA Pass failed",
        "The NPU's compiler cannot lay out a layer of this size. For Meteor Lake that happens with very narrow models, "
        "and with Qwen2-VL at a prompt limit of 256.",
        "Try the usual prompt limit of 1024, or another generation.",
        _COMPILE,
        ("NPU003",),
    ),
    KnownError(
        r"StopLocationVerifierPass|Can't convert 4 Bit to Byte|Unsupported DequantizeOp configuration",
        "The NPU's compiler aborts on asymmetric int4 weights.",
        "Build with `symmetric: true`, which `target.device: npu` chooses.",
        _ON_NPU,
    ),
    KnownError(
        r"Upper bounds? (were|are|was|is) not specified|to_shape was called on a dynamic shape"
        r"|cannot compute output bounds dimension",
        "A graph with dynamic shapes was compiled for the NPU, as optimum-intel and a plain compile_model do.",
        "Load the directory with openvino_genai.VLMPipeline, which makes the language model static itself.",
        _ON_NPU,
        ("RT001",),
    ),
    KnownError(
        r"ProgramBuilder build failed",
        "The GPU plugin could not build its kernels and gave no reason. On small integrated GPUs, lack of memory is "
        "the suspected cause; it is not confirmed.",
        "Try a smaller model or int4 weights, a newer driver, or the CPU.",
        _ON_GPU,
    ),
    KnownError(
        r"bad_function_call|CL_INVALID_ARG_INDEX",
        "Seen on and off on GPUs with a u8 KV cache and a compiled-model cache. The cause is not confirmed.",
        'Load with KV_CACHE_PRECISION="f16" and CACHE_DIR="", and delete model_cache/ in the model\'s directory.',
        _ON_GPU,
    ),
    KnownError(
        r"UR_RESULT_ERROR_OUT_OF_(RESOURCES|DEVICE_MEMORY)|CL_OUT_OF_RESOURCES",
        "The GPU ran out of memory. Vision activations grow with the size of the images and the number in flight.",
        "Allow fewer concurrent image requests, or cap the image size.",
        _ON_GPU,
    ),
    KnownError(
        r"Exceeded max size of memory object allocation",
        "One buffer is larger than the GPU allows. For Qwen it is usually the attention mask of a large image, which "
        "grows with the square of the pixels.",
        "Cap the image size, or set GPU_ENABLE_LARGE_ALLOCATIONS.",
        "vlmconvert validate DIR --device gpu --image-size WxH",
    ),
    KnownError(
        r"CL_EXEC_STATUS_ERROR",
        "The GPU's driver or plugin failed while running a kernel. In the reports seen, the directory was sound.",
        "Update the GPU driver and OpenVINO. If the directory runs on the CPU, report it to OpenVINO.",
        "vlmconvert validate DIR --device cpu --run",
    ),
    KnownError(
        r"list index out of range"
        r"|Image features and image tokens do not match|Number of image placeholders",
        "Where the traceback names image_grid_thw or image tokens, the prompt has more image placeholders than there "
        "are images, or other counts of tokens and rows.",
        "Write one placeholder for each image. A template adds its own, so do not also type one in the text.",
        _VALIDATE,
        ("PROMPT005", "PROMPT006", "TOK006"),
    ),
    KnownError(
        r"(Maximum|Minimum) required is|(ImportError|AttributeError)[^\n]*(transformers|Cache|Config)",
        "The installed transformers is, or is likely to be, outside the range that this family exports with.",
        "Build with vlmconvert, which fetches the right release for each family.",
        _PLAN,
    ),
    KnownError(
        r"Could not open the file|Neither tokenizer nor detoken",
        "A submodel or the tokenizer IR is missing. optimum-cli carries on when one cannot be converted.",
        f"{_FIX} for a tokenizer; for a submodel, export again.",
        _VALIDATE,
        ("FILE001",),
    ),
    KnownError(
        r"Unsupported '[^']*' VLM model type",
        "This release of OpenVINO GenAI does not know the family.",
        "Upgrade openvino-genai, or use optimum-intel.",
        "vlmconvert validate DIR --runtime genai --runtime-version V",
        ("RT001",),
    ),
    KnownError(
        r"(exit|exited|status|code)\D{0,20}\b139\b|Segmentation fault|SIGSEGV",
        "The process crashed. One known cause is a tokenizer IR that is newer than the runtime.",
        "Upgrade the runtime, or run `vlmconvert fix DIR -o NEW --runtime-version V`.",
        "vlmconvert validate DIR --runtime-version V",
        ("RT002",),
    ),
    KnownError(
        r"should be divisible by size of group|Failed to apply group-wise quantization",
        "The group size does not divide the input channels of some layer.",
        "Leave group_size out of the recipe, and vlmconvert picks one that divides every layer.",
        _PLAN,
    ),
    KnownError(
        r"DatasetNotFoundError|Dataset '[^']*' doesn't exist|Dataset scripts are no longer supported",
        "The calibration set that the exporter wants can no longer be fetched.",
        "Compress without it, or calibrate on images of your own.",
        _PLAN,
    ),
    KnownError(
        r"!{6}",
        "The scores are NaN, so token 0 wins each step. On one device or for some images only, an fp16 activation has "
        "overflowed, often in the merger. Everywhere, the weights are damaged.",
        'Set INFERENCE_PRECISION_HINT="f32" for the vision submodels, or run them on the CPU.',
        "vlmconvert validate DIR --all-weights --run",
        ("FILE010", "RUN003"),
    ),
    KnownError(
        r"No ScaledDotProductAttention operation observed",
        "The language model was exported with eager attention, which paged attention cannot replace.",
        "Export again with a current optimum-intel, or load with ATTENTION_BACKEND=SDPA.",
        "vlmconvert validate DIR --runtime ovms",
        ("PARAM007",),
    ),
    KnownError(
        r"Port for tensor name \S+ was not found",
        "The pipeline feeds an input that the graph lacks. With input_ids, a VLM was loaded as a text model.",
        "Use VLMPipeline for a VLM, and export with --task image-text-to-text.",
        _VALIDATE,
        ("PARAM002", "PARAM004"),
    ),
    KnownError(
        r"validate-yaml|Invalid metadata in README|\"base_model\"[^\n]*not valid|400[^\n]*(card|README)",
        "The Hub refused the model card, most often for a local path as base_model. One refused file voids the upload.",
        "Set base_model to the source's Hub id, or remove it.",
        _VALIDATE,
    ),
    KnownError(
        r"iostream error|No space left on device",
        "The disk filled up while a model was written. optimum-cli also writes a full-size temporary copy.",
        "Free some space, or write elsewhere. Files from that export are not whole.",
        _PLAN,
        ("FILE008",),
    ),
    KnownError(
        r"(?m)^Killed\b|(exit|exited|status|code)\D{0,20}\b137\b|std::bad_alloc|\bMemoryError",
        "The process ran out of memory.",
        "Close other programs, or use a machine with the memory that the plan names.",
        _PLAN,
    ),
    KnownError(
        r"Unable to read the model",
        "The graph's file is empty, cut short or from a newer OpenVINO. A full disk or a killed export leaves it so.",
        "Download or export the model again.",
        _VALIDATE,
        ("FILE002", "FILE003"),
    ),
    KnownError(
        r"Incorrect weights in bin file|Empty weights data in bin file",
        "A .bin is cut short, is a Git LFS pointer, or belongs to another graph.",
        "Run `git lfs pull`, or download the file again.",
        _VALIDATE,
        ("FILE002", "FILE007", "FILE008"),
    ),
    KnownError(
        r"Chat template (not loaded correctly|wasn't found)|Minja failed to apply chat template",
        "The chat template is missing, or uses a feature that the runtime's template engine lacks.",
        f"Put a plain template in chat_template.jinja. {_FIX}, which copies it into the tokenizer IR.",
        _VALIDATE,
        ("PROMPT001", "PROMPT003"),
    ),
    KnownError(
        r"input_ids token out of bounds",
        "A repetition penalty looked up phi3_v's image placeholders, whose ids are negative.",
        "Set repetition_penalty to 1.0 for prompts with images, or upgrade OpenVINO GenAI.",
        "vlmconvert validate DIR --run",
    ),
    KnownError(
        r"Cannot infer the task from a local directory",
        "optimum-cli cannot tell the task of a local folder.",
        "Pass --task image-text-to-text, or build with vlmconvert.",
        _PLAN,
    ),
    KnownError(
        r"Unrecognized (image processor|processing class)",
        "The checkpoint lacks its processor files, as fine-tunes often do, or was saved by a newer transformers.",
        "Name the model that it was tuned from as `source.base` in a recipe.",
        _PLAN,
    ),
)


def recognize(log: str) -> list[tuple[KnownError, str]]:
    """Each known error in a log with the line that shows it, earliest first."""
    matches = ((known, re.search(known.pattern, log, re.IGNORECASE)) for known in KNOWN_ERRORS)
    found = sorted(((match.start(), known) for known, match in matches if match), key=lambda entry: entry[0])
    return [(known, _line_at(log, start)) for start, known in found]


def _line_at(log: str, position: int) -> str:
    start = max(log.rfind("\n", 0, position) + 1, position - 80)
    return shortened(log[start : start + 400].partition("\n")[0].strip(), 200)


def fix_for(message: str) -> str:
    known = recognize(message)
    return known[0][0].fix if known else "This error is not one that vlmconvert knows. Export the model again."


def gist(message: str) -> str:
    """A C++ exception without the source locations that it collected on its way up."""
    message = re.sub(r"Exception from \S+:\d+:|(?<=failed) at \S+:\d+", "", message)
    message = re.sub(r"Possible solutions are.*?Minja's error:", "", message, flags=re.DOTALL)
    return shortened(" ".join(message.split()).rstrip(" .:"), 400)
