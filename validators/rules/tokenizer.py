"""Whether text becomes the right ids, and ids the right text."""

from collections.abc import Iterator
from typing import Any

from vlmconvert.core.wording import counted, listed, shortened
from vlmconvert.families import Role
from vlmconvert.ir.weights import table_rows
from vlmconvert.kinds import Runtime
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import CONFIG, DETOKENIZER, GENERATION, ORIGINAL_TOKENIZER, TOKENIZER
from vlmconvert.runtime import tokenizer_stages as stages
from vlmconvert.runtime.stop_tokens import end_of_turn, stop_ids
from vlmconvert.runtime.tokenizer_inspection import probe_of
from vlmconvert.runtime.tokenizer_stages import Difference, Lengths

from ..report.model import Severity
from ..rule import Fault, rule
from ..subject import NotApplicable, Subject
from .files import AGAIN, REPAIR
from .support import require_installed_genai

CONVERT_AGAIN = f"{REPAIR}, which converts tokenizer.json again."
_LOADABLE = ("FILE004",)


def _ir_severity(subject: Subject, *, certain: bool = True) -> Severity:
    return "error" if subject.target.genai and certain else "warning"


@rule("TOK001", "error", after=_LOADABLE)
def tokenizer_does_not_load(subject: Subject) -> Iterator[Fault]:
    """The tokenizer IR or tokenizer.json fails, crashes or hangs as it is loaded or used.

    It is an error for the one that the target uses: the IR for GenAI and OVMS, tokenizer.json for optimum-intel.
    """
    probe = probe_of(subject)
    with subject.part():
        if failure := probe.failure(stages.ORIGINAL):
            severity: Severity = "warning" if subject.target.genai else "error"
            yield Fault(ORIGINAL_TOKENIZER, f"Loading it {failure}.", AGAIN, severity=severity)
    later = (probe.failures.get(stage) for stage in (stages.TRUNCATION, stages.ENCODING, stages.DECODING))
    if failure := probe.failure(stages.IR) or next(filter(None, later), None):
        yield Fault(TOKENIZER, f"In GenAI the tokenizer {failure}.", CONVERT_AGAIN, severity=_ir_severity(subject))
    elif subject.target.genai:
        require_installed_genai(subject.target)


def first_difference(expected: Any, actual: Any) -> tuple[Any, Any]:
    at = next(
        (i for i, (a, b) in enumerate(zip(expected, actual, strict=False)) if a != b), min(len(expected), len(actual))
    )
    width = 16 if isinstance(expected, str) else 5
    start = max(0, at - width // 3)
    return expected[start : at + width], actual[start : at + width]


def _difference_fault(subject: Subject, file: str, verb: str, differences: list[Difference]) -> Iterator[Fault]:
    if not differences:
        return
    samples = listed((difference.sample for difference in differences), most=4)
    expected, actual = map(repr, first_difference(differences[0].expected, differences[0].actual))
    message = f"It {verb} {samples} otherwise than tokenizer.json: {actual} in place of {expected}."
    certain = any(difference.is_certain for difference in differences)
    yield Fault(file, message, CONVERT_AGAIN, expected, actual, _ir_severity(subject, certain=certain))


@rule("TOK002", "error", after=_LOADABLE)
def tokenizer_ir_differs(subject: Subject) -> Iterator[Fault]:
    """The tokenizer IR gives other ids than tokenizer.json.

    The model is then asked something else than the user wrote, and answers it fluently. The samples cover eight
    scripts, emoji, whitespace, code, words from the vocabulary and the special tokens. A difference in plain English
    or a special token is an error; one that shows only in other samples is a warning.
    """
    yield from _difference_fault(subject, TOKENIZER, "encodes", probe_of(subject)[stages.ENCODING])


@rule("TOK003", "error", after=(*_LOADABLE, "TOK002"))
def detokenizer_ir_differs(subject: Subject) -> Iterator[Fault]:
    """The detokenizer IR gives other text than tokenizer.json.

    Right tokens come out as wrong words, or lose their spaces. Samples and severities are those of TOK002.
    """
    yield from _difference_fault(subject, DETOKENIZER, "decodes", probe_of(subject)[stages.DECODING])


@rule("TOK004", "error", after=(*_LOADABLE, "TOK002"))
def id_past_embedding_table(subject: Subject) -> Iterator[Fault]:
    """The tokenizer has ids for which the embedding table has no row.

    A fine-tune added tokens and did not resize the embeddings, or the tokenizer is another model's. OpenVINO looks
    up zeros for such an id and says nothing. Added tokens alone are a warning, since a prompt may never hold them.
    Image placeholders are exempt: their rows are replaced.
    """
    rows, tokenizer = table_rows(subject.graph(Role.TEXT_EMBEDDINGS)), probe_of(subject)[stages.ORIGINAL]
    if rows is None:
        raise Blocked("the text embeddings do not show their table")
    fix = "Use the model's own tokenizer, or call resize_token_embeddings in the fine-tune and export again."
    imaging = subject.family.imaging
    beyond = [
        token for token, id in tokenizer.added.items() if id >= rows and not (imaging and token == imaging.row_token)
    ]
    if tokenizer.size > rows:
        message = f"It has {tokenizer.size:,} tokens, but the embedding table has {rows:,} rows."
        yield Fault(ORIGINAL_TOKENIZER, message, fix, rows, tokenizer.size)
    elif beyond:
        highest = max(tokenizer.added[token] for token in beyond)
        chat = probe_of(subject).get(stages.CHAT)
        in_every_prompt = chat and any(token in chat.second_turn for token in beyond)
        message = (
            f"{shortened(listed(beyond, most=4), 160)}: ids go up to {highest:,}, but the table has {rows:,} rows."
        )
        yield Fault(ORIGINAL_TOKENIZER, message, fix, rows, highest, None if in_every_prompt else "warning")


def _marker_ids(subject: Subject) -> dict[str, list[int]]:
    if not subject.imaging.markers:
        raise NotApplicable("the family has no image tokens")
    return probe_of(subject)[stages.MARKERS]


@rule("TOK005", "error", after=(*_LOADABLE, "TOK002"))
def placeholder_is_not_a_token(subject: Subject) -> Iterator[Fault]:
    """A string that marks an image is split into several tokens.

    Runtimes find the places for image rows by these tokens' ids. With a tokenizer that lacks them, such as the base
    language model's, GenAI fails an assertion or drops the image.
    """
    split = {marker: ids for marker, ids in _marker_ids(subject).items() if len(ids) != 1}
    if split:
        marker, ids = next(iter(split.items()))
        message = f"{listed(split)} must be one token each, but {marker} is {len(ids)}."
        fix = "Take the tokenizer files of the vision-language model, then run `vlmconvert fix DIR -o NEW`."
        yield Fault(TOKENIZER if subject.target.genai else ORIGINAL_TOKENIZER, message, fix, 1, len(ids))


@rule("TOK006", "error", after=(*_LOADABLE, "TOK002", "TOK005"))
def placeholder_id_mismatch(subject: Subject) -> Iterator[Fault]:
    """config.json gives an image token another id than the tokenizer does.

    optimum-intel looks for the config's id, finds none, and fails or leaves the image out. GenAI asks the tokenizer,
    so for it this is a warning.
    """
    stated = {marker: subject.config.first_key(*keys) for marker, keys in subject.imaging.markers.items() if keys}
    if not stated:
        raise NotApplicable("the family keeps no image token ids in config.json")
    for marker, key in stated.items():
        id, actual = subject.config.optional_count(key, least=0), _marker_ids(subject)[marker]
        if id is not None and [id] != actual:
            mild = subject.target.genai or marker != subject.imaging.row_token
            message = f"{key} is {id}, but the tokenizer gives {marker} the id {listed(actual)}."
            yield Fault(
                CONFIG, message, f"Set {key} to {listed(actual)}.", listed(actual), id, "warning" if mild else None
            )
            return


@rule("TOK007", "error", after=(*_LOADABLE, "TOK002"))
def missing_stop_token(subject: Subject) -> Iterator[Fault]:
    """The token with which the template ends a turn does not stop generation.

    The model ends its answer, is not stopped, and goes on to invent further turns until the length limit.
    Phi-3.5-vision's own generation config has this fault.
    """
    (id, token), stops = end_of_turn(subject), stop_ids(subject)
    if id not in stops:
        message = (
            f"The template ends a turn with {shortened(token)} ({id}), but generation stops at {shortened(stops)}."
        )
        yield Fault(GENERATION, message, f"Add {id} to eos_token_id. {REPAIR} to have that done.", id, stops)


@rule("TOK008", "error", after=(*_LOADABLE, "TOK002"))
def tokenizer_truncates(subject: Subject) -> Iterator[Fault]:
    """The tokenizer IR cuts long text short.

    Image tokens pass through the tokenizer too. Cut from the left, a prompt loses its start and some of its image
    places, and GenAI fails or answers about part of the image. It is an error when the stated images already reach
    the cut, otherwise a warning. Text of up to 16,384 tokens is tried.
    """
    subject.require_genai()
    probe = probe_of(subject)
    expected = probe[stages.TRUNCATION].expected
    actual = probe[stages.TRUNCATION].actual
    if actual < expected:
        reached = (probe.get(stages.LENGTHS) or Lengths()).typical >= actual
        message = f"A text of {expected:,} tokens comes out as {actual:,}."
        yield Fault(TOKENIZER, message, CONVERT_AGAIN, expected, actual, None if reached else "warning")


@rule("TOK009", "warning", after=(*_LOADABLE, "TOK002"))
def start_token_differs(subject: Subject) -> Iterator[Fault]:
    """GenAI starts a prompt with more or fewer start tokens than the maker's processor.

    GenAI lets the tokenizer add its start token for a chat history with paged attention and in OVMS, and not on its
    other paths. So Gemma 3, whose template writes the token too, gets two there, and LLaVA, whose template does not,
    gets none elsewhere. The model still answers, but to a prompt that it was not trained on.
    """
    subject.require_genai()
    ids = probe_of(subject)[stages.PROMPT_IDS]
    ways = {"For a chat history with paged attention, and in OVMS,": ids.history}
    if subject.target.runtime != Runtime.OVMS:
        ways["For a string, and without paged attention,"] = ids.string
    makers = ids.starts_in(ids.maker)
    for where, prompt in ways.items():
        if (count := ids.starts_in(prompt)) != makers:
            starts = counted(count, "start token")
            message = f"{where} a prompt gets {starts}, and the maker's processor gives it {makers}."
            fix = f"{REPAIR}, which leaves the start token to the template alone."
            yield Fault(TOKENIZER, message, fix, makers, count)
            return
