"""Errors of a source checkpoint that is fetched or read."""

from .entry import PLAN, KnownError

ERRORS = (
    KnownError(
        r"contains custom code which must be executed|set the option `?trust_remote_code=True",
        "The model comes with Python code of its own, and that code was not allowed to run.",
        "Read the code. Then pass --trust-remote-code, or set `source.trust_remote_code: true` in a recipe.",
        PLAN,
    ),
    KnownError(
        r"GatedRepoError|Cannot access gated repo|trying to access a gated repo|is restricted\. You must",
        "The model is gated, and the request had no token that may read it.",
        "Accept the terms on the model's page, and run `hf auth login` with a token that may read gated repositories.",
        PLAN,
    ),
    KnownError(
        r"Unrecognized (image processor|processing class)|does not appear to have a file named preprocessor_config",
        "The checkpoint lacks its processor files, as fine-tunes often do, or a newer transformers saved it.",
        "Copy them from the model that it was tuned from, or name that model as `source.base` in a recipe.",
        PLAN,
    ),
    KnownError(
        r"size must contain 'shortest_edge' and 'longest_edge'",
        "preprocessor_config.json gives the image size in a form that this release of transformers refuses.",
        'Write `size` as {"shortest_edge": min_pixels, "longest_edge": max_pixels}. Or build with vlmconvert.',
        PLAN,
    ),
    KnownError(
        r"Cannot determine framework from given checkpoint|Error no file named (pytorch_model|model\.safetensors)"
        r"|does not appear to have a file named (pytorch_model|config\.json)"
        r"|(library name|framework) could not be automatically inferred",
        "The folder or repository has no transformers checkpoint. "
        "It is incomplete, holds GGUF files, or is already an OpenVINO model.",
        "Name the original checkpoint. Load an OpenVINO model without export=True; if that failed first, fix that "
        "error.",
        PLAN,
    ),
    KnownError(
        r"Repo id must (be in the form|use alphanumeric)|is not a local folder and is not a valid model identifier"
        r"|RepositoryNotFoundError|Incorrect path_or_model_id",
        "No folder has this path, so it was taken for a Hub id, and the Hub has no such repository that you may read.",
        "Correct the path or the id, and check that the export wrote the folder. "
        "For a private model, run `hf auth login`.",
        PLAN,
    ),
    KnownError(
        r"couldn't connect to '?https://huggingface|host='huggingface\.co'|Hub is not reachable"
        r"|LocalEntryNotFoundError|host='[\w.-]{1,60}\.hf\.co'",
        "The Hub cannot be reached, and the files are not in the cache.",
        "Check the network and the proxy, or download the model elsewhere and name its folder.",
        PLAN,
    ),
    KnownError(
        r"Error while deserializing header|PytorchStreamReader failed reading zip|invalid load key, 'v'",
        "A weight file of the checkpoint is cut short, or is a Git LFS pointer.",
        "Run `git lfs pull`, or download the file again.",
        PLAN,
    ),
    KnownError(
        r"size mismatch for \S{1,200}: copying a param",
        "A tensor in the checkpoint has another shape than the model that config.json describes. "
        "The config is from another model, the vocabulary was resized, or the tensors are quantized.",
        "Use the config.json that was saved with these weights, and the transformers release that the model names.",
        PLAN,
    ),
    KnownError(
        r"GPU is required to (quantize or )?run|is needed for FP8 quantization|FP8 quantized models is only supported"
        r"|Loading an? (AWQ|GPTQ|FP8) quantized model requires|Using `bitsandbytes` \d-bit quantization requires"
        r"|`compressed_tensors` quantized models requires|No package metadata was found for (bitsandbytes|auto.?gptq)",
        "The checkpoint is already quantized, and transformers needs that quantizer's package or a GPU to load it.",
        "Start from the 16-bit checkpoint. "
        "vlmconvert also builds from 4-bit GPTQ, AWQ and AutoRound without their packages.",
        PLAN,
    ),
    KnownError(
        r"No module named 'flash_attn|not found in your environment[^\n]{0,100}flash_attn"
        r"|FlashAttention2 has been toggled on",
        "The model's code or config.json asks for FlashAttention, which needs a CUDA GPU and cannot be exported.",
        "Do not install it. Upgrade transformers, whose older releases demand even an optional import, and set "
        '_attn_implementation to "sdpa" or "eager" in config.json.',
        PLAN,
    ),
    KnownError(
        r"Torch not compiled with CUDA enabled|Found no NVIDIA driver",
        "The program or the model's own code moves a tensor to CUDA, and this machine or this torch has none.",
        'Remove .cuda() and .to("cuda"). For an Intel GPU, give OpenVINO the device "GPU" and leave torch on the CPU.',
        PLAN,
    ),
    KnownError(
        r"serious vulnerability issue in `?torch\.load",
        "The checkpoint has pickled .bin weights, which transformers reads only with torch 2.6 or later.",
        "Upgrade torch, or use a revision of the model that has safetensors.",
        PLAN,
    ),
    KnownError(
        r"did not match any variant of untagged enum|Tokenizer class \w{1,80} does not exist or is not currently"
        r"|special_tokens\.keys\(\)[\s\S]{0,200}'list' object has no attribute 'keys'",
        "This transformers or tokenizers cannot read the tokenizer's files. Usually a newer release saved them.",
        "Upgrade both, or take the tokenizer's files from the model that this one was tuned from.",
        PLAN,
    ),
    KnownError(
        r"Unrecognized model in [^\n]{0,400}Should have a `model_type` key",
        "config.json is missing or has no model_type. The path may name a parent folder or a LoRA adapter.",
        "Name the folder of the whole checkpoint. In a recipe, an adapter goes into `source.adapter`.",
        PLAN,
    ),
    KnownError(
        r"Weights only load failed",
        "A pickled weight file holds more than tensors, or is damaged. From 2.6 on, torch refuses it by default.",
        "Download the file again, or use a revision of the model that has safetensors.",
        PLAN,
    ),
    KnownError(
        r"CERTIFICATE_VERIFY_FAILED",
        "Python does not trust the certificate of the server that it downloads from. "
        "Usually a company's proxy has replaced it.",
        "Set REQUESTS_CA_BUNDLE and SSL_CERT_FILE to a file with the proxy's root certificate.",
        PLAN,
    ),
    KnownError(
        r"WinError 1314\]",
        "Windows did not let this user create a symbolic link, as the Hub's cache does.",
        "Turn on Developer Mode, or run `hf download MODEL --local-dir FOLDER` and name that folder.",
        PLAN,
    ),
)
