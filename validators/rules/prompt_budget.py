"""Whether images, template and a question fit the prompt limit and the context."""

from collections.abc import Iterator

from vlmconvert.core.wording import either
from vlmconvert.families import Imaging
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.token_budget import ROOM_FOR_TEXT, costliest, largest_square, layouts_for
from vlmconvert.runtime import tokenizer_stages as stages
from vlmconvert.runtime.tokenizer_inspection import probe_of

from ..report.model import Budget
from ..rule import Fault, rule
from ..subject import Subject

_SOUND_PROMPT = ("FILE004", "FILE005", "SHAPE005", "TOK002", "TOK005", "TOK008", "PROMPT005", "PROMPT006")


def prompt_limit(subject: Subject) -> tuple[int | None, str]:
    limits = {
        "prompt limit": subject.target.max_prompt_len,
        "context length": subject.text_count("max_position_embeddings"),
    }
    known = [(limit, name) for name, limit in limits.items() if limit]
    return min(known, key=lambda entry: entry[0]) if known else (None, "")


def _countable(subject: Subject) -> Imaging:
    if subject.imaging.layout is None:
        raise Blocked(f"the token formula of {subject.family.title} is not known")
    return subject.imaging


@rule("PROMPT008", "error", after=_SOUND_PROMPT)
def prompt_over_budget(subject: Subject) -> Iterator[Fault]:
    """The stated images and the template leave fewer than 32 tokens for a question.

    The limit is the smaller of the prompt limit (1,024 on the NPU unless raised) and the model's context length, and
    image tokens count against it. The NPU says `may only process input embeddings up to 1024 tokens`, and after that
    even short prompts fail with `Prompt IDs size is less than tokenized history size`. Past the context length a
    model answers badly. With no size stated, one image of 448x448 is assumed.
    """
    imaging, settings, target = _countable(subject), subject.settings, subject.target
    try:
        layouts_for(imaging, settings, target.typical_image, target.images)
    except ValueError as reason:
        yield Fault(
            settings.preprocessor.file, f"An image of {target.typical_image} is refused: {reason}.", "Pad or crop it."
        )
        return
    lengths, (limit, limit_name) = probe_of(subject)[stages.LENGTHS], prompt_limit(subject)
    per_image = (limit - lengths.bare - ROOM_FOR_TEXT) // max(1, target.images) if limit else None
    budget = subject.budget = Budget(
        images=target.images,
        image_size=str(target.typical_image),
        image_tokens=lengths.typical - lengths.bare,
        template_tokens=lengths.bare,
        limit=limit,
        limit_name=limit_name,
        largest_image="any" if per_image is None else largest_square(imaging, settings, per_image),
    )
    if limit is None:
        raise Blocked("neither a prompt limit nor a context length is stated")
    if (needed := lengths.typical + ROOM_FOR_TEXT) > limit:
        message = (
            f"{budget.images} x {budget.image_size} take {budget.image_tokens:,} tokens. With {budget.template_tokens} "
            f"for the template and {ROOM_FOR_TEXT} for a question that is {needed:,}, "
            f"but the {limit_name} is {limit:,}."
        )
        fixes = [f"Use images up to {budget.largest_image}"] if budget.largest_image not in (None, "any") else []
        fixes += [f"Raise the prompt limit (MAX_PROMPT_LEN) to {needed:,}"] if limit_name == "prompt limit" else []
        fixes += ["Have `vlmconvert fix` cap the image size"]
        yield Fault(settings.preprocessor.file, message, either(fixes), limit, needed)


@rule("PROMPT009", "warning", after=(*_SOUND_PROMPT, "PROMPT008"))
def large_image_overflows(subject: Subject) -> Iterator[Fault]:
    """The stated image fits, but the preprocessor lets larger ones past the limit.

    Qwen2-VL's default allows 16,384 tokens for one image, so the first photo from a phone fails on an NPU.
    """
    imaging, (limit, limit_name) = _countable(subject), prompt_limit(subject)
    if limit is None:
        raise Blocked("neither a prompt limit nor a context length is stated")
    size, _ = costliest(imaging, subject.settings)
    if (needed := probe_of(subject)[stages.LENGTHS].costliest + ROOM_FOR_TEXT) > limit:
        images = f"{subject.target.images} x {size}"
        message = f"With {images} a prompt takes {needed:,} tokens, but the {limit_name} is {limit:,}."
        fix = "Scale images down before sending them, or have `vlmconvert fix` cap the image size."
        yield Fault(subject.settings.preprocessor.file, message, fix, limit, needed)
