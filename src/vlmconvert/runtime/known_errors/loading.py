"""Errors of a directory that is loaded."""

from .entry import FOR_OVMS, FOR_RELEASE, ON_CPU, ON_GPU, RUN, VALIDATE, VLM_CLASS, KnownError

_FIX = "`vlmconvert fix DIR -o NEW`"
_TEMPLATE_REFUSALS = (
    r"Conversation roles must alternate|System role not supported|No user query found in messages"
    r"|System message (must be at the beginning|cannot contain)"
)

ERRORS = (
    KnownError(
        r"undeclared (parameters)?(?![^\n]{0,200}past_key_values)[^\n]{0,200}(beam_idx|attention_mask)",
        "The rewrite for paged attention or the NPU removed an input, and a layer other than attention reads it. "
        "Models with a recurrent state, such as Qwen3.5, have such layers, and older runtimes cannot rewrite them.",
        "Upgrade the runtime, and export again with a current optimum-intel. "
        "On a CPU or GPU, ATTENTION_BACKEND=SDPA avoids the rewrite.",
        FOR_OVMS,
        ("PARAM008", "PARAM009"),
    ),
    KnownError(
        r"undeclared parameters(?![^\n]{0,200}(past_key_values|beam_idx|attention_mask|Parameter_\d))",
        "A layer reads an input that a rewrite or an edit removed from the graph.",
        "Upgrade the runtime, or export again, and leave the graph as the exporter wrote it.",
        VALIDATE,
        ("PARAM001", "PARAM008", "PARAM009", "PARAM010"),
    ),
    KnownError(
        r"No ScaledDotProductAttention operation observed",
        "The language model was exported with eager attention, which paged attention cannot replace.",
        "Export again with a current optimum-intel, or load with ATTENTION_BACKEND=SDPA. "
        "In OVMS, set pipeline_type to VLM.",
        FOR_OVMS,
        ("PARAM007",),
    ),
    KnownError(
        r"supposed to be stateful|Model should have 3 or 4 inputs(?![\s\S]{0,200}you have '?[5-9]'? inputs)"
        r"|loaded model only supports `use_cache=False|Port for tensor name beam_idx was not found"
        r"|Stateful models without `?beam_idx",
        "The language model is not stateful, or lacks beam_idx. "
        "It was exported without a KV cache, or with --disable-stateful.",
        "Export again with --task image-text-to-text, or --task text-generation-with-past for a text model.",
        VALIDATE,
        ("PARAM002",),
    ),
    KnownError(
        r"Port for tensor name (?!beam_idx)\S{1,80} was not found",
        "The program feeds an input that the graph lacks. With input_ids, a VLM was loaded as a text model. Otherwise "
        "the program, or its release of GenAI, was written for another export.",
        f"{VLM_CLASS} Export and run with the same release.",
        VALIDATE,
        ("PARAM002", "PARAM004"),
    ),
    KnownError(
        r"Could not open the file[^\n]{0,400}openvino_(encoder_|decoder_)?model\.xml",
        "The path is wrong, the export failed, or a VLM was loaded with the class or the task of another kind of "
        "model.",
        f"Check the path and the export's log. Export a VLM with --task image-text-to-text. {VLM_CLASS}",
        VALIDATE,
        ("FILE001",),
    ),
    KnownError(
        r"Could not open the file(?![^\n]{0,400}openvino_(encoder_|decoder_)?model\.xml)"
        r"|Detokenizer model has not been provided|Neither tokenizer nor detoken"
        r"|openvino_(de)?tokenizer\.xml was not provided|Please check if the (de)?tokenizer model was provided",
        "The path is wrong, or a submodel or the tokenizer IR is missing. "
        "optimum-cli goes on when it cannot convert one.",
        f"Check the path. For a tokenizer, run {_FIX}. For a submodel, export again.",
        VALIDATE,
        ("FILE001",),
    ),
    KnownError(
        r"Could not find a model in the directory",
        "The folder has no OpenVINO model. The path is wrong, holds quotes, or names a checkpoint that is not "
        "converted.",
        "Name the folder with the openvino_*.xml files, with no quotes inside the path.",
        VALIDATE,
        ("FILE001",),
    ),
    KnownError(
        r"(?m)Unable to read the model(?![\s\S]{0,600}Available frontends: ?$)",
        "The graph's file is empty, cut short, in another format or from a newer OpenVINO. A full disk or a killed "
        "export leaves it so.",
        "Download or export the model again.",
        VALIDATE,
        ("FILE002", "FILE003"),
    ),
    KnownError(
        r"Incorrect weights in bin file|Empty weights data in bin file",
        "A .bin is missing, cut short, a Git LFS pointer, or from another graph.",
        "Run `git lfs pull`, or download the file again.",
        VALIDATE,
        ("FILE002", "FILE007", "FILE008"),
    ),
    KnownError(
        r"gguf_tensor_to_f16 failed|Failed to open '[^\n]{0,300}' with gguf_open",
        "GenAI's reader of GGUF files lacks this architecture or number type, or the file is damaged.",
        "Convert the original checkpoint to OpenVINO's format, and load that.",
        "vlmconvert init MODEL",
    ),
    KnownError(
        r"Chat template (not loaded correctly|wasn't found|has not been loaded properly)|No module named 'jinja2"
        rf"|Minja failed to apply chat template(?![\s\S]{{0,1000}}({_TEMPLATE_REFUSALS}))"
        r"|not supported by Jinja2Cpp|chat_template is not set|Chat template must not be empty"
        r"|does not have (a )?chat template|Chat template (was not found|is not compatible with minja)"
        r"|chat template (resulted in an empty string|is empty)",
        "The chat template is missing, or the runtime's template engine cannot read it. OVMS with Python needs jinja2.",
        f"Upgrade the runtime. Or put a plain template in chat_template.jinja, and run {_FIX}, which copies it into "
        "the tokenizer IR. If OVMS lacks jinja2, run its setupvars script, or install jinja2.",
        VALIDATE,
        ("PROMPT001", "PROMPT003"),
    ),
    KnownError(
        r"of type \w{0,20}(Decoder|Tokenizer|String)\w{0,20}\(extension\) is not supported",
        "A tokenizer graph was compiled for a GPU or NPU, and it runs only on a CPU. OVMS does that when it takes the "
        "folder for a plain model.",
        "Compile tokenizers for the CPU. For OVMS, run `vlmconvert fix DIR -o NEW --runtime ovms`, and serve NEW.",
        FOR_OVMS,
        ("SET004",),
    ),
    KnownError(
        r"(exit|exited|status|code)\D{0,20}\b(139|3221225477)\b|Segmentation fault|SIGSEGV|0xC0000005|segfault at"
        r"|access violation"
        r"|The Kernel crashed while executing|kernel[^\n]{0,200} appears to have died|-1073741819|SIG(FPE|ILL|BUS)"
        r"|Illegal instruction|Bus error \(core|Floating point exception",
        "Native code crashed and gave no reason. Known causes are a tokenizer IR that is newer than the runtime, "
        "OpenVINO packages of different releases, an old driver, and int8 weights on the NPU.",
        "Upgrade the runtime and the driver, and try the CPU. For an older runtime, run "
        "`vlmconvert fix DIR -o NEW --runtime-version V`.",
        FOR_RELEASE,
        ("RT002",),
        is_general=True,
    ),
    KnownError(
        r"budget_in_bytes <= total_available_memory|Requested (KV-?)? ?cache size is larger than available memory",
        "cache_size asks for more memory than the device has left beside the weights.",
        "Lower cache_size, in graph.pbtxt or in the SchedulerConfig. With 0, the cache grows as needed.",
        "vlmconvert validate DIR --runtime ovms --memory SIZE",
        ("MEM001",),
    ),
    KnownError(
        r"Model should have 3 or 4 inputs[\s\S]{0,200}you have '?[5-9]'? inputs",
        "LLMPipeline got a graph with more inputs than it feeds, such as the token_type_ids of a VLM's language model.",
        f"{VLM_CLASS} For a text model, export again with --task text-generation-with-past, and upgrade GenAI.",
        VALIDATE,
        ("PARAM005",),
    ),
    KnownError(
        rf"(?<!exception\(.)(?<!exception\(\\.)({_TEMPLATE_REFUSALS})",  # not the template's text, which logs print
        "The model's chat template refuses this conversation, for the order or the roles of its messages.",
        "Send at most one system message, first and as text, and then let the user and the assistant take turns. "
        "If the template has no system role, put that text into the first user message.",
        VALIDATE,
    ),
    KnownError(
        r"Failed to open '[^\n]{0,400}' with (video )?(processor|generation) config"
        r"|Failed to open '[^\n]{0,400}processor_config\.json",
        "The folder lacks a config file that GenAI reads, or the path is wrong.",
        "Check the path, and copy the file that the message names from the source checkpoint.",
        VALIDATE,
        ("FILE001",),
    ),
    KnownError(
        r"json\.exception\.(parse_error|type_error|out_of_range)|config file at '[^\n]{0,400}is not a valid JSON file",
        "A JSON text does not parse, or a value in it is missing or of the wrong kind. While a model loads, it is one "
        "of its config files: cut short, in another encoding, or in a form that this release does not know.",
        "Correct the file that the check names, or download it again. If the files are sound, upgrade the runtime.",
        VALIDATE,
        ("FILE003", "FILE004", "FILE005"),
        is_general=True,
    ),
    KnownError(
        r"should be a path to a dir not a xml file",
        "GenAI was given one graph's file, and it needs the whole folder.",
        "Name the folder with the openvino_*.xml files.",
        VALIDATE,
    ),
    KnownError(
        r"CPU: head size must be multiple of 16",
        "Paged attention in the CPU plugin of an old OpenVINO, such as 2024.2, takes only attention heads whose size "
        "is a multiple of 16, and this model's have another size.",
        "Upgrade OpenVINO and GenAI, or OVMS. Another export does not help.",
        RUN,
    ),
    KnownError(
        r"execution device is expected to be (single )?CPU",
        "Paged attention runs on the CPU or on GPUs, and this device name spreads the model over both.",
        "Name one device, such as CPU or GPU, in place of HETERO or MULTI.",
        RUN,
    ),
    KnownError(
        r"requires PagedAttention operation support|some of them requires PagedAttention backend"
        r"|scheduler_config should be removed",
        "A scheduler_config, a draft model or prompt lookup needs paged attention. "
        "The NPU, ATTENTION_BACKEND=SDPA or this kind of processor rules that out.",
        "Leave that property out, or use a CPU or GPU with the default attention.",
        RUN,
    ),
    KnownError(
        r"(Speculative|Prompt lookup) decoding is not supported for models with embeddings",
        "This release of GenAI has no such decoding for a VLM.",
        "Load without draft_model and prompt_lookup, or upgrade openvino-genai.",
        RUN,
    ),
    KnownError(
        r"Wrong value[^\n]{0,80} for property key|Invalid value: [^\n]{0,80} for property|Attention backend must be"
        r"|HETERO plugin only support",
        "The runtime knows this property, but does not take its value.",
        "Give it a value that the message lists, or leave it out.",
        RUN,
    ),
    KnownError(
        r"weights_path property is not set",
        "Offloading experts to disk needs the path of the weights, and the pipeline did not pass it on.",
        "Also set WEIGHTS_PATH to the language model's .bin, or load without OFFLOAD_RATIO.",
        ON_GPU,
    ),
    KnownError(
        r"CALLBACK HAS THROWN",
        "One of OpenVINO's graph rewrites failed on the layer that the message names. "
        "This release does not handle the form in which that layer was exported or compressed.",
        "Upgrade the runtime, and export again with the optimum-intel of the same time. Or try another weight format "
        "or device.",
        ON_CPU,
        is_general=True,
    ),
    KnownError(
        r"MODEL_TYPE_TO_CLS_MAPPING\[[\s\S]{0,300}KeyError",
        "OVModelForVisualCausalLM does not know this model_type. "
        "The model is a text model, or optimum-intel is older than its family.",
        "Upgrade optimum-intel. Load a text model with OVModelForCausalLM.",
        VALIDATE,
    ),
    KnownError(
        r"ReadValue\w{0,20} contains less parent edges",
        "A state of the graph has no initial value, and the CPU plugin needs one to reorder the KV cache. "
        "apply_make_stateful_transformation does not add it.",
        "Export with optimum-intel or vlmconvert. In an export of your own, give each ReadValue an empty cache as its "
        "input.",
        ON_CPU,
    ),
    KnownError(
        r"Faulting module name: tbbbind",
        "TBB's library for binding threads to cores crashed, which it does with any model. "
        "Most reports come from virtual machines, and the cause is not confirmed.",
        "Set INFERENCE_NUM_THREADS, which has helped some users, and upgrade OpenVINO.",
        ON_CPU,
    ),
    KnownError(
        r"Couldn't create directory \[",
        "OpenVINO could not create a folder, usually the one that CACHE_DIR names.",
        'Name a folder that this user may write to, or load with CACHE_DIR="".',
        VALIDATE,
        ("SET002",),
    ),
    KnownError(
        r"(404 Client Error|Entry Not Found)[^\n]{0,400}/openvino_\w{0,40}model\.xml",
        "The repository on the Hub has no such OpenVINO graph. "
        "It holds a checkpoint that is not converted, or another kind of model than the class loads.",
        f"Convert the model, or name a repository that has openvino_*.xml files. {VLM_CLASS}",
        "vlmconvert init MODEL",
    ),
)
