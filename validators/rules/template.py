"""Whether the chat template builds the prompt that the model expects."""

import contextlib
from collections.abc import Iterator

from vlmconvert.core.wording import counted, listed
from vlmconvert.kinds import Repair
from vlmconvert.modeldir.chat_template import template_copies
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import TEMPLATE_JINJA, TOKENIZER, TOKENIZER_CONFIG
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.token_budget import genai_difference
from vlmconvert.runtime import tokenizer_stages as stages
from vlmconvert.runtime.tokenizer_stages import QUESTION

from ..advice import fix_command
from ..check import Check, require_genai
from ..evidence import TOKENIZERS
from ..rule import Fault, rule
from .preprocessing import RESTORE, broken_claims
from .support import require_installed_genai
from .tokenizer import first_difference

_LOADABLE = ("FILE004",)


def _from_source(model: Model) -> str:
    return f"Put the source model's template in {TEMPLATE_JINJA}. Then run {fix_command(model)}."


def _files(model: Model) -> list[str]:
    files = list(template_copies(model.directory, model.target))
    if not files:
        raise Blocked("there is no chat template")
    return files


@rule("PROMPT001", "error")
def missing_template(model: Model, check: Check) -> Iterator[Fault]:
    """No file holds a chat template.

    GenAI says `Chat template wasn't found`, and a transformers processor refuses to apply one. For LLaVA, InternVL,
    MiniCPM-V and Phi-3-vision, optimum-intel writes a plain prompt instead, so there it is a warning.
    """
    if not template_copies(model.directory, model.target):
        model.directory.local(TOKENIZER if model.target.genai else TOKENIZER_CONFIG)  # it may have gone with this
        needed = model.target.genai or model.family.optimum_needs_template
        message = "No file that the runtime reads holds a chat template."
        yield Fault(TEMPLATE_JINJA, message, _from_source(model), severity=None if needed else "warning")


@rule("PROMPT002", "error", needs=[TOKENIZERS], after=_LOADABLE)
def template_does_not_render(model: Model, check: Check) -> Iterator[Fault]:
    """A chat template does not parse, fails on a plain conversation, or does not finish.

    Templates are rendered in Jinja's sandbox, in a worker with five seconds and 2 GiB. A broken copy that the target
    runtime does not use is a warning.
    """
    results = check.read(TOKENIZERS)
    files = _files(model)
    failures = {file: failure for file in files if (failure := results.failures.get(stages.rendering(file)))}
    if failures:
        file, failure = next(iter(failures.items()))
        yield Fault(
            file,
            f"Rendering its template {failure}.",
            _from_source(model),
            severity=None if file == files[0] else "warning",
        )
        return
    for file in files:
        results[stages.rendering(file)]
    if not model.target.genai and (chat_failure := results.failure(stages.CHAT)):
        yield Fault(files[0], f"Rendering its template {chat_failure}.", _from_source(model))


@rule("PROMPT003", "error", needs=[TOKENIZERS], concerns=require_genai, after=_LOADABLE)
def template_fails_in_genai(model: Model, check: Check) -> Iterator[Fault]:
    """GenAI's template engine cannot apply the template.

    GenAI uses Minja, which lacks some of Jinja's filters and methods. It says `Minja failed to apply chat template`.
    OVMS uses it for VLMs too, except that from 2026.3 its builds with Python default to Jinja. GenAI edits the
    templates of some families as it loads them, which OVMS undoes when it reads chat_template.jinja.
    """
    file = _files(model)[0]
    if failure := check.read(TOKENIZERS).failure(stages.CHAT):
        fix = f"Write the template without that feature in {TEMPLATE_JINJA}. Then run {fix_command(model)}."
        yield Fault(file, f"In GenAI the template {failure}.", fix)
    else:
        require_installed_genai(model.target)


@rule("PROMPT004", "warning", needs=[TOKENIZERS], after=(*_LOADABLE, "PROMPT002", "PROMPT003"))
def template_copies_differ(model: Model, check: Check) -> Iterator[Fault]:
    """Two files hold chat templates that give different prompts.

    GenAI reads the tokenizer IR, OVMS reads chat_template.jinja, and transformers reads chat_template.json. Editing
    one of them changes one runtime and not the others.
    """
    results = check.read(TOKENIZERS)
    files = _files(model)
    used = results[stages.rendering(files[0])]
    differing = {}
    for file in files[1:]:
        for ours, theirs in zip(used, results[stages.rendering(file)], strict=True):
            if ours is not None and theirs is not None and ours != theirs:
                differing[file] = first_difference(ours, theirs)
    if differing:
        file, (expected, actual) = next(iter(differing.items()))
        message = (
            f"{model.target.runtime} uses the template in {files[0]}, which gives {expected} where "
            f"the one in {listed(differing)} gives {actual}."
        )
        yield Fault(
            file, message, "Give every file the same template.", expected, actual, repair=Repair.ALIGN_TEMPLATES
        )


@rule("PROMPT005", "error", needs=[TOKENIZERS], after=_LOADABLE)
def placeholders_do_not_match_images(model: Model, check: Check) -> Iterator[Fault]:
    """The template does not write exactly one placeholder for each image, or drops the user's text.

    It is tried with no, one and two images. With too few the image is ignored or refused. With too many, runtimes
    run out of image grids: `list index out of range` at `image_grid_thw`.
    """
    chat = check.read(TOKENIZERS)[stages.CHAT]
    file = _files(model)[0]
    if QUESTION not in chat.first_turn:
        yield Fault(file, "The template leaves the user's message out of the prompt.", _from_source(model))
        return
    placeholder = model.imaging.tag(0)
    for images, found in enumerate(chat.placeholders):
        if found != images:
            message = f"For {counted(images, 'image')} the template writes {placeholder} {counted(found, 'time')}."
            only_several = images == 2 and model.target.images < 2
            yield Fault(file, message, _from_source(model), images, found, "warning" if only_several else None)
            return


@rule("PROMPT006", "error", after=("FILE005", "SHAPE005"))
def placeholders_do_not_match_rows(model: Model, check: Check) -> Iterator[Fault]:
    """The prompt has another number of image tokens than the vision graph outputs.

    The runtime fails as it joins text and image, or fills the image's places with part of it.
    """
    for claim, setting, measured in broken_claims(model, check, rows=True):
        message = (
            f"{setting}, which makes {claim.value} tokens for a tile, but the graph outputs {measured} image tokens."
        )
        fix = claim.if_one_short if claim.if_one_short and measured == claim.value + 1 else RESTORE
        yield Fault(claim.source.file, message, fix, measured, claim.value)
        return


@rule("PROMPT007", "warning", needs=[TOKENIZERS], after=(*_LOADABLE, "PROMPT005"))
def history_is_not_a_prefix(model: Model, check: Check) -> Iterator[Fault]:
    """The prompt for a second turn does not begin with the prompt for the first.

    Runtimes keep the first turn's KV cache and add to it. When the template rewrites earlier turns, they must drop
    part of the cache and compute it again, and the model sees another history than the one that it wrote.
    """
    chat = check.read(TOKENIZERS)[stages.CHAT]
    if not chat.second_turn.startswith(chat.first_turn.rstrip()):
        expected, actual = first_difference(chat.first_turn, chat.second_turn)
        message = f"The first turn's prompt has {expected} where the second turn's has {actual}."
        fix = "For chats, use a template that leaves earlier turns as they were. Single questions are not affected."
        yield Fault(_files(model)[0], message, fix, expected, actual)


@rule(
    "PROMPT010",
    "warning",
    needs=[TOKENIZERS],
    concerns=require_genai,
    after=(*_LOADABLE, "FILE005", "SHAPE005", "TOK002", "PROMPT005", "PROMPT006"),
)
def prompt_differs_from_the_makers(model: Model, check: Check) -> Iterator[Fault]:
    """GenAI gives a question, or an image of the stated size, other tokens than the maker's processor.

    GenAI has a template engine, a tokenizer and image code of its own, and no file can make them all agree with the
    maker's. For Qwen-VL it rounds halves up as it fits an image to the grid.
    The model still answers, but can answer differently.
    """
    with check.part(), contextlib.suppress(ValueError):  # PROMPT008 reports an image that the family refuses
        imaging = model.imaging
        has_own_cause = check.has_finding("SHAPE007", "PATH002")
        if (
            imaging.layout
            and not has_own_cause
            and (message := genai_difference(imaging, model.settings, model.target.typical_image))
        ):
            fix = "Scale each image first, as the program from `vlmconvert usage` does, or choose another size."
            yield Fault(model.settings.preprocessor.file, message, fix)
    if check.has_finding("TOK002", "PROMPT004"):
        raise Blocked("the tokenizers or the copies of the template differ")
    ids = check.read(TOKENIZERS)[stages.PROMPT_IDS]
    # The start tokens are TOK009's.
    makers = ids.maker[ids.starts_in(ids.maker) :]
    theirs = ids.string[ids.starts_in(ids.string) :]
    if makers != theirs:
        expected, actual = first_difference(makers, theirs)
        message = f"A question in its template has the ids {actual} in GenAI, and {expected} in the maker's processor."
        fix = "Compare the answers of both runtimes on your task, or use the optimum runtime."
        yield Fault(_files(model)[0], message, fix, expected, actual)


@rule("PROMPT011", "error", needs=[TOKENIZERS], after=(*_LOADABLE, "TOK001", "PROMPT002", "PROMPT003"))
def prompt_checks_did_not_finish(model: Model, check: Check) -> Iterator[Fault]:
    """The worker that tries the tokenizers and templates crashed or hung, so later checks did not run.

    The cause may be a file that the target runtime never reads, which by itself is only a warning. But the stop token
    and the prompt's length are then unchecked.
    """
    if reason := check.read(TOKENIZERS).stopped:
        fix = "Fix the file that a warning above names. If there is none, run the command again."
        yield Fault("", f"The checks of the prompt did not finish, because {reason}.", fix)
