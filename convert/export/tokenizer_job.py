"""Convert a directory's tokenizer to IR. Unlike optimum-cli, this fails when it cannot."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmconvert.core import upstream
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.textfiles import read_json_object
from vlmconvert.core.workers import Emit
from vlmconvert.validators.directory import DETOKENIZER, ORIGINAL_TOKENIZER, TOKENIZER, TOKENIZER_CONFIG


@dataclass(frozen=True)
class ConvertTokenizer:
    folder: Path
    output: Path
    template: str | None
    trust_remote_code: bool


def convert(request: ConvertTokenizer, emit: Emit) -> None:
    upstream.skip_garbage_collection()
    if not request.trust_remote_code:
        upstream.without_packages("torch")
    import openvino
    import openvino_tokenizers

    tokenizer = _load(request)
    tokenizer.padding_side = tokenizer.truncation_side = "left"  # as generation needs it
    tokenizer.chat_template = request.template
    graphs = openvino_tokenizers.convert_tokenizer(tokenizer, with_detokenizer=True)
    for graph, file in zip(graphs, (TOKENIZER, DETOKENIZER), strict=True):
        openvino.save_model(graph, request.output / file)


def _load(request: ConvertTokenizer) -> Any:
    import transformers

    original, config = request.folder / ORIGINAL_TOKENIZER, request.folder / TOKENIZER_CONFIG
    try:
        return transformers.AutoTokenizer.from_pretrained(request.folder, trust_remote_code=request.trust_remote_code)
    except Exception as error:
        if not original.exists():
            message = f"The tokenizer does not load, and there is no tokenizer.json to fall back on: {error}"
            raise VlmconvertError(message, "Copy the tokenizer files from the source model.") from error
    # Its class is remote code or another release's. tokenizer.json says all that the IR needs.
    settings = read_json_object(config) if config.exists() else {}
    named = {key: settings.get(key) for key in ("bos_token", "eos_token", "pad_token", "unk_token")}
    tokens = {key: token.get("content") if isinstance(token, dict) else token for key, token in named.items()}
    tidy = bool(settings.get("clean_up_tokenization_spaces"))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(original), clean_up_tokenization_spaces=tidy, **tokens
    )
