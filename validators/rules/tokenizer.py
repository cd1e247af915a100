"""Whether text becomes the right ids, and ids the right text."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

from vlmconvert.core.wording import counted, listed, shortened
from vlmconvert.families import Role
from vlmconvert.ir.weights import table_rows
from vlmconvert.kinds import Repair, Runtime, Severity
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import CONFIG, DETOKENIZER, GENERATION, ORIGINAL_TOKENIZER, TOKENIZER, TOKENIZER_CONFIG
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime import tokenizer_stages as stages
from vlmconvert.runtime.stop_tokens import stop_ids
from vlmconvert.runtime.tokenizer_stages import Difference, Lengths

from ..advice import fix_command
from ..check import Check, NotApplicable, require_genai
from ..evidence import TOKENIZERS
from ..rule import Fault, rule
from .files import AGAIN
from .support import require_installed_genai

_LOADABLE = ("FILE004",)


def _ir_severity(model: Model, *, certain: bool = True) -> Severity:
    return "error" if model.target.genai and certain else "warning"


@rule("TOK001", "error", needs=[TOKENIZERS], after=_LOADABLE)
def tokenizer_does_not_load(model: Model, check: Check) -> Iterator[Fault]:
    """The tokenizer IR or tokenizer.json fails, crashes or hangs as it is loaded or used.

    It is an error for the one that the target uses: the IR for GenAI and OVMS, tokenizer.json for optimum-intel.
    """
    results = check.read(TOKENIZERS)
    with check.part():
        if failure := results.failure(stages.ORIGINAL):
            severity: Severity = "warning" if model.target.genai else "error"
            yield Fault(ORIGINAL_TOKENIZER, f"Loading it {failure}.", AGAIN, severity=severity)
    later = (
        results.failures.get(stage)
        for stage in (stages.TRUNCATION, stages.ENCODING, stages.DECODING, stages.SPECIAL_DECODING)
    )
    if failure := results.failure(stages.IR) or next(filter(None, later), None):
        repair = None if stages.ORIGINAL in results.failures else Repair.CONVERT_TOKENIZER
        yield Fault(TOKENIZER, f"In GenAI the tokenizer {failure}.", AGAIN, severity=_ir_severity(model), repair=repair)
    elif model.target.genai:
        require_installed_genai(model.target)


def first_difference(expected: Any, actual: Any) -> tuple[str, str]:
    """Both texts, or both lists of ids, around the place where they part."""
    at = len(os.path.commonprefix([expected, actual]))  # noqa: RUF071
    width = 30 if isinstance(expected, str) else 5
    start = max(0, at - width // 3)
    return repr(expected[start : at + width]), repr(actual[start : at + width])


def _difference_fault(model: Model, file: str, verb: str, differences: list[Difference]) -> Iterator[Fault]:
    if not differences:
        return
    samples = listed((difference.sample for difference in differences), most=4)
    expected, actual = first_difference(differences[0].expected, differences[0].actual)
    message = f"It {verb} {samples} differently from tokenizer.json: {actual} in place of {expected}."
    certain = any(difference.is_certain for difference in differences)
    yield Fault(
        file, message, AGAIN, expected, actual, _ir_severity(model, certain=certain), repair=Repair.CONVERT_TOKENIZER
    )


def _within_table(model: Model, differences: list[Difference]) -> list[Difference]:
    """For a token without a row, converting the tokenizer again does not help. TOK004 names that cause."""
    rows = None
    with contextlib.suppress(Blocked):
        rows = table_rows(model.graph(Role.TEXT_EMBEDDINGS))
    imaging = model.family.imaging
    # An image placeholder needs no row.
    markers = {f"the special token {marker}" for marker in imaging.markers} if imaging else set()
    return [one for one in differences if not rows or (one.token_id or 0) < rows or one.sample in markers]


@rule("TOK002", "error", needs=[TOKENIZERS], after=_LOADABLE)
def tokenizer_ir_differs(model: Model, check: Check) -> Iterator[Fault]:
    """The tokenizer IR gives other ids than tokenizer.json.

    The model then gets a prompt that the user did not write, and answers it fluently. The samples cover eight
    scripts, emoji, whitespace, code, words from the vocabulary and the special tokens. A difference in plain English
    or a special token is an error; one that shows only in other samples is a warning.
    """
    differences = _within_table(model, check.read(TOKENIZERS)[stages.ENCODING])
    yield from _difference_fault(model, TOKENIZER, "encodes", differences)


@rule("TOK003", "error", needs=[TOKENIZERS], after=(*_LOADABLE, "TOK002"))
def detokenizer_ir_differs(model: Model, check: Check) -> Iterator[Fault]:
    """The detokenizer IR gives other text than tokenizer.json.

    Right tokens come out as wrong words, or lose their spaces. Samples and severities are those of TOK002.
    """
    yield from _difference_fault(model, DETOKENIZER, "decodes", check.read(TOKENIZERS)[stages.DECODING])


@rule("TOK004", "error", needs=[TOKENIZERS], after=(*_LOADABLE, "TOK002"))
def id_past_embedding_table(model: Model, check: Check) -> Iterator[Fault]:
    """The tokenizer has ids for which the embedding table has no row.

    A fine-tune added tokens and did not resize the embeddings, or the tokenizer is another model's. OpenVINO looks
    up zeros for such an id and says nothing. Added tokens alone are a warning, since a prompt may never hold them.
    Image placeholders are exempt: their embeddings are replaced.
    """
    rows = table_rows(model.graph(Role.TEXT_EMBEDDINGS))
    tokenizer = check.read(TOKENIZERS)[stages.ORIGINAL]
    if rows is None:
        raise Blocked("the text embeddings do not show their table")
    fix = "Use the model's own tokenizer, or call resize_token_embeddings in the fine-tune and export again."
    imaging = model.family.imaging
    added = _added_in_settings(model) | tokenizer.added
    chat = check.read(TOKENIZERS).get(stages.CHAT)
    unused = [token for token in model.family.processor_adds if chat and token not in chat.second_turn]
    exempt = {*unused, imaging.row_token if imaging else None}
    beyond = [token for token, id in added.items() if id >= rows and token not in exempt]
    if tokenizer.size > rows:
        message = f"It has {tokenizer.size:,} tokens, but the embedding table has {rows:,} rows."
        yield Fault(ORIGINAL_TOKENIZER, message, fix, rows, tokenizer.size)
    elif beyond:
        highest = max(added[token] for token in beyond)
        in_every_prompt = chat and any(token in chat.second_turn for token in beyond)
        tokens = shortened(listed(beyond, most=4), 160)
        message = f"The added tokens {tokens} have ids up to {highest:,}, but the embedding table has {rows:,} rows."
        yield Fault(ORIGINAL_TOKENIZER, message, fix, rows, highest, None if in_every_prompt else "warning")


def _added_in_settings(model: Model) -> dict[str, int]:
    """transformers adds these to the tokens of tokenizer.json, and so does a conversion."""
    stated = model.directory.values(TOKENIZER_CONFIG, optional=True).get("added_tokens_decoder")
    entries = stated.items() if isinstance(stated, dict) else ()
    return {
        str(token.get("content")): int(id)
        for id, token in entries
        if isinstance(token, dict) and re.fullmatch("[0-9]{1,9}", id)
    }


def _marker_ids(model: Model, check: Check) -> dict[str, list[int]]:
    if not model.imaging.markers:
        raise NotApplicable("the family has no image tokens")
    return check.read(TOKENIZERS)[stages.MARKERS]


@rule("TOK005", "error", needs=[TOKENIZERS], after=(*_LOADABLE, "TOK002"))
def placeholder_is_not_a_token(model: Model, check: Check) -> Iterator[Fault]:
    """A string that marks an image is split into several tokens.

    Runtimes find the places for image tokens by these tokens' ids. With a tokenizer that lacks them, such as the base
    language model's, GenAI fails an assertion or drops the image.
    """
    split = {marker: ids for marker, ids in _marker_ids(model, check).items() if len(ids) != 1}
    if split:
        marker, ids = next(iter(split.items()))
        message = f"{listed(split)} must be one token each, but {marker} is {len(ids)}."
        if model.target.genai and ORIGINAL_TOKENIZER not in model.directory.sizes:
            # TOK002 could not compare the IR with the vocabulary, so the IR alone may be another model's.
            fix = "Take the tokenizer files of the vision-language model, and convert them again."
            yield Fault(TOKENIZER, message, fix, 1, len(ids), repair=Repair.CONVERT_TOKENIZER)
            return
        fix = f"Take the tokenizer files of the vision-language model, then run {fix_command(model)}."
        yield Fault(TOKENIZER if model.target.genai else ORIGINAL_TOKENIZER, message, fix, 1, len(ids))


@rule("TOK006", "error", needs=[TOKENIZERS], after=(*_LOADABLE, "TOK002", "TOK005"))
def placeholder_id_mismatch(model: Model, check: Check) -> Iterator[Fault]:
    """config.json gives an image token another id than the tokenizer does.

    optimum-intel looks for the config's id, finds none, and fails or leaves the image out. GenAI asks the tokenizer,
    so for it this is a warning.
    """
    stated = {marker: model.config.first_key(*keys) for marker, keys in model.imaging.markers.items() if keys}
    if not stated:
        raise NotApplicable("the family keeps no image token ids in config.json")
    for marker, key in stated.items():
        id = model.config.optional_count(key, least=0)
        actual = _marker_ids(model, check)[marker]
        if id is not None and [id] != actual:
            mild = model.target.genai or marker != model.imaging.row_token
            message = f"{key} is {id}, but the tokenizer gives {marker} the id {listed(actual)}."
            yield Fault(
                CONFIG, message, f"Set {key} to {listed(actual)}.", listed(actual), id, "warning" if mild else None
            )
            return


@rule("TOK007", "error", needs=[TOKENIZERS], after=(*_LOADABLE, "TOK002"))
def missing_stop_token(model: Model, check: Check) -> Iterator[Fault]:
    """The token with which the template ends a turn does not stop generation.

    The model ends its answer, is not stopped, and goes on to invent further turns until the length limit.
    Phi-3.5-vision's own generation config has this fault.
    """
    results = check.read(TOKENIZERS)
    end_of_turn = results[stages.CHAT].end_of_turn
    if end_of_turn is None:
        raise NotApplicable("the template ends an answer with no special token")
    id, token = end_of_turn
    stops = stop_ids(model, results)
    if id not in stops:
        message = (
            f"The template ends a turn with {shortened(token)} ({id}), but generation stops at {shortened(stops)}."
        )
        yield Fault(GENERATION, message, f"Add {id} to eos_token_id.", id, stops, repair=Repair.ADD_STOP_TOKEN)


@rule("TOK008", "error", needs=[TOKENIZERS], concerns=require_genai, after=(*_LOADABLE, "TOK002"))
def tokenizer_truncates(model: Model, check: Check) -> Iterator[Fault]:
    """The tokenizer IR cuts long text short.

    Image tokens pass through the tokenizer too. Cut from the left, a prompt loses its start and some of its image
    places, and GenAI fails or answers about part of the image. It is an error when the stated images already reach
    the cut, otherwise a warning. Text of up to 16,384 tokens is tried.
    """
    results = check.read(TOKENIZERS)
    expected = results[stages.TRUNCATION].expected
    actual = results[stages.TRUNCATION].actual
    if actual < expected:
        reached = (results.get(stages.LENGTHS) or Lengths()).typical >= actual
        message = f"A text of {expected:,} tokens comes out as {actual:,}."
        yield Fault(
            TOKENIZER, message, AGAIN, expected, actual, None if reached else "warning", repair=Repair.CONVERT_TOKENIZER
        )


@rule("TOK009", "warning", needs=[TOKENIZERS], concerns=require_genai, after=(*_LOADABLE, "TOK002"))
def start_token_differs(model: Model, check: Check) -> Iterator[Fault]:
    """GenAI starts a prompt with more or fewer start tokens than the maker's processor.

    GenAI lets the tokenizer add its start token for a chat history with paged attention and in OVMS, and not on its
    other paths. So Gemma 3, whose template writes the token too, gets two there, and LLaVA, whose template does not,
    gets none elsewhere. The model still answers, but to a prompt that it was not trained on.
    """
    ids = check.read(TOKENIZERS)[stages.PROMPT_IDS]
    ways = {"For a chat history with paged attention, and in OVMS,": ids.history}
    if model.target.runtime != Runtime.OVMS:
        ways["For a string, and without paged attention,"] = ids.string
    makers = ids.starts_in(ids.maker)
    for where, prompt in ways.items():
        if (count := ids.starts_in(prompt)) != makers:
            starts = counted(count, "start token")
            message = f"{where} a prompt gets {starts}, and the maker's processor gives it {makers}."
            fix = "Build the model with vlmconvert, which leaves the start token to the template alone."
            repair = None if model.family.always_adds_start else Repair.CONVERT_TOKENIZER
            yield Fault(TOKENIZER, message, fix, makers, count, repair=repair)
            return


@rule("TOK010", "warning", needs=[TOKENIZERS], after=(*_LOADABLE, "TOK002", "TOK003"))
def detokenizer_has_other_special_tokens(model: Model, check: Check) -> Iterator[Fault]:
    """The detokenizer IR has the right words, but the special tokens of another model.

    Models of one maker often share their words and differ in their special tokens. With the wrong detokenizer, answers
    show markers that should be hidden, and a parser of tool calls or reasoning does not find its own.
    """
    if differences := _within_table(model, check.read(TOKENIZERS)[stages.SPECIAL_DECODING]):
        first = differences[0]
        tokens = shortened(listed((difference.sample for difference in differences), most=4), 160)
        message = (
            f"It does not have the special tokens {tokens} of tokenizer.json, so it was made for another model. "
            f"It decodes the id {first.token_id} as {shortened(first.actual)!r}."
        )
        yield Fault(DETOKENIZER, message, AGAIN, first.expected, first.actual, repair=Repair.CONVERT_TOKENIZER)


@rule("TOK011", "warning", needs=[TOKENIZERS], concerns=require_genai, after=(*_LOADABLE, "TOK002", "TOK003"))
def detokenizer_drops_markup(model: Model, check: Check) -> Iterator[Fault]:
    """The detokenizer IR drops special tokens that can be part of an answer.

    DocTags, and the marks around a box, are special tokens. As optimum-cli converts it, the detokenizer drops them all,
    so GenAI and OVMS return a page without its structure. It should drop only the tokens that frame a conversation.
    """
    if check.has_finding("TOK010"):
        raise Blocked("the detokenizer is another model's")
    if dropped := [one.sample for one in _within_table(model, check.read(TOKENIZERS)[stages.DROPPED_MARKUP])]:
        message = f"It drops {shortened(listed(dropped, most=4), 160)} from an answer."
        fix = "Decode an answer's tokens with skip_special_tokens=False."
        yield Fault(DETOKENIZER, message, fix, repair=Repair.CONVERT_TOKENIZER)
