"""Convert a directory's tokenizer to IR. Unlike optimum-cli, this fails when it cannot."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmconvert.core import upstream
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.progress import Step
from vlmconvert.core.textfiles import read_json_object
from vlmconvert.core.worker_messages import Emit
from vlmconvert.families import Carried
from vlmconvert.modeldir.chat_template import special_tokens_in
from vlmconvert.modeldir.files import DETOKENIZER, ORIGINAL_TOKENIZER, TEMPLATE_JINJA, TOKENIZER, TOKENIZER_CONFIG
from vlmconvert.modeldir.prompts import Prompter
from vlmconvert.runtime.codecs import TransformersCodec
from vlmconvert.runtime.markup import framing_ids
from vlmconvert.runtime.tokenizer_stages import TOKENIZER_SECONDS

from ..chat import edits
from .detokenizer import drop_only


@dataclass(frozen=True)
class ConvertTokenizer:
    folder: Path
    output: Path
    template: str | None
    trust_remote_code: bool
    prompter: Prompter
    corrects_served_prompt: bool


def write_tokenizer_irs(request: ConvertTokenizer, emit: Emit[Step]) -> None:
    upstream.skip_garbage_collection()
    if not request.trust_remote_code:
        upstream.without_packages("torch")
    import openvino
    import openvino_tokenizers

    tokenizer = _load(request)
    tokenizer.padding_side = tokenizer.truncation_side = "left"  # as generation needs it
    emit.limit_silence(TOKENIZER_SECONDS)
    template, adds_special = _fitted(request, tokenizer)
    if template and request.corrects_served_prompt:
        template = edits.without_served_line_ends(template, keeps_one=request.prompter.family.tag_lacks_line_end)
    frame = framing_ids(TransformersCodec(tokenizer, template or ""), request.prompter, request.folder)
    emit.limit_silence(None)
    tokenizer.chat_template = template
    if not adds_special and tokenizer.num_special_tokens_to_add():
        _add_nothing(tokenizer)
    graphs = openvino_tokenizers.convert_tokenizer(tokenizer, with_detokenizer=True)
    drop_only(graphs[1], frame)
    if request.corrects_served_prompt and (relabel := request.prompter.family.relabel):
        _replace_first(graphs[0], f"<image>\n{relabel.after_image}", f"<image>{relabel.after_image}")
    for text, replacement in _own_tokens(request.prompter.family.carried)[::-1]:
        _replace_first(graphs[0], text, replacement)
    for graph, file in zip(graphs, (TOKENIZER, DETOKENIZER), strict=True):
        openvino.save_model(graph, request.output / file)
    if template:
        (request.output / TEMPLATE_JINJA).write_bytes(template.encode())


def _fitted(request: ConvertTokenizer, tokenizer: Any) -> tuple[str | None, bool]:
    """The template, and whether the IR still adds special tokens.

    GenAI lets the IR add them for a chat history with paged attention and in OVMS, and not for a string. Its paths
    agree only if the template writes the start token and the IR adds nothing.
    """
    template = request.template
    family = request.prompter.family
    if not template:
        return template, True
    special_tokens = special_tokens_in(tokenizer.special_tokens_map)
    if request.prompter.genai:
        template = edits.for_genai(template, special_tokens, family.carried)
    try:
        prompt = edits.asked_as_genai_does(template, special_tokens)
    except Exception:  # a rule names the cause
        return request.template, True
    if family.always_adds_start:
        return template, True
    plain = tokenizer.encode(prompt, add_special_tokens=False)
    start = tokenizer.encode("", add_special_tokens=True)[:1]
    if start != tokenizer.encode("a", add_special_tokens=True)[:1] or plain[:1] == start:
        return template, False
    if not request.prompter.genai:
        return template, True
    # SentencePiece may put a space before a text, and none after a special token.
    token = tokenizer.convert_ids_to_tokens(start[0])
    keeps_ids = tokenizer.encode(token + prompt, add_special_tokens=False) == start + plain
    return edits.starting_with(template, token if keeps_ids else f"{token} "), False


def _own_tokens(carried: Carried | None) -> list[tuple[str, str]]:
    """What GenAI writes for an image, and what the model knows in its place, in the order in which to replace them."""
    if carried is None:
        return []
    carrier = carried.carrier
    frame = carried.frame
    # The model may have tokens of the same spelling, so only those beside a row are taken for GenAI's.
    pairs = [(carrier.row + carrier.video, carrier.row + frame.spare_token)]
    if carried.has_three_axes:
        pairs += [(carrier.start, frame.before), (carrier.end, frame.after)]
    else:
        pairs += [(carrier.start + carrier.row, frame.before + carrier.row)]
        pairs += [(carrier.row + carrier.end, carrier.row + frame.after)]
    return [(text, own) for text, own in [*pairs, (carrier.row, frame.row_token)] if text != own]


def _replace_first(graph: Any, text: str, replacement: str) -> None:
    """Before anything else is done to a prompt. In OVMS, GenAI writes an image's tokens after the template has run."""
    from openvino_tokenizers.tokenizer_pipeline import RegexNormalizationStep

    (unpacking,) = (reader.get_node() for reader in graph.input(0).get_target_inputs())
    readers = [output.get_target_inputs() for output in unpacking.outputs()]
    replaced = RegexNormalizationStep(re.escape(text), replacement.replace("$", "$$")).get_ov_subgraph(
        unpacking.outputs()
    )
    for output, its_readers in zip(replaced, readers, strict=False):
        for reader in its_readers:
            reader.replace_source_output(output)


def _add_nothing(tokenizer: Any) -> None:
    """The converter's own option for this leaves a step in the IR that GenAI fails to load."""
    tokenizer.add_bos_token = tokenizer.add_eos_token = False
    if tokenizer.is_fast:
        tokenizer.backend_tokenizer.post_processor = None


def _load(request: ConvertTokenizer) -> Any:
    import transformers

    original = request.folder / ORIGINAL_TOKENIZER
    config = request.folder / TOKENIZER_CONFIG
    try:
        return transformers.AutoTokenizer.from_pretrained(request.folder, trust_remote_code=request.trust_remote_code)
    except Exception as error:
        if not original.exists():
            message = f"The tokenizer does not load, and there is no tokenizer.json to fall back on: {error}"
            raise VlmconvertError(message, "Copy the tokenizer files from the source model.") from error
    # Its class is remote code or another release's. tokenizer.json says all that the IR needs.
    settings = read_json_object(config) if config.exists() else {}
    named = special_tokens_in(settings)
    tokens = {key: named.get(key) for key in ("bos_token", "eos_token", "pad_token", "unk_token")}
    tidy = bool(settings.get("clean_up_tokenization_spaces"))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(original), clean_up_tokenization_spaces=tidy, **tokens
    )
