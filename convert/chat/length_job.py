"""Count the tokens of a source's prompts before anything is converted. No code of the model runs."""

from dataclasses import dataclass
from pathlib import Path

import jinja2

from vlmconvert.core import upstream
from vlmconvert.core.errors import UsageError
from vlmconvert.core.progress import Step
from vlmconvert.core.worker_messages import Emit
from vlmconvert.families import ImageLayout
from vlmconvert.modeldir.files import ORIGINAL_TOKENIZER
from vlmconvert.modeldir.prompts import Prompter
from vlmconvert.runtime.codecs import JinjaTemplate, OriginalCodec
from vlmconvert.runtime.tokenizer_stages import TEMPLATE_SECONDS

from . import edits


@dataclass(frozen=True)
class CountTokens:
    folder: Path
    """Holds the tokenizer's files, and may be written to."""
    template: str
    special_tokens: dict[str, str]
    prompter: Prompter
    prompts: tuple[list[ImageLayout], ...]


def count_tokens(request: CountTokens, emit: Emit[Step]) -> list[int]:
    file = request.folder / ORIGINAL_TOKENIZER
    if not file.exists():
        _convert_vocabulary(request.folder, file)
    codec = OriginalCodec(file)
    emit.limit_silence(TEMPLATE_SECONDS)
    template = request.template
    if request.prompter.genai:
        family = request.prompter.family
        template = edits.for_genai(family.edited(template), request.special_tokens, family.carried)
    try:
        codec.template = JinjaTemplate(template, request.special_tokens)
    except jinja2.TemplateSyntaxError as error:
        message = f"The chat template is not valid Jinja, at line {error.lineno}: {error.message}"
        raise UsageError(message, "Correct the template, or restore the maker's.") from error
    return [request.prompter.length(codec, "", layouts) for layouts in request.prompts]


def _convert_vocabulary(folder: Path, file: Path) -> None:
    """The class is named here, since the tokenizer's own may be remote code."""
    upstream.without_packages("torch")
    import transformers

    is_byte_pairs = (folder / "merges.txt").exists()
    kind = transformers.Qwen2TokenizerFast if is_byte_pairs else transformers.LlamaTokenizerFast
    kind.from_pretrained(folder).backend_tokenizer.save(str(file))
