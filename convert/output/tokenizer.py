"""Convert a directory's tokenizer to IR, through the cache."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from vlmconvert.core import cache_entries
from vlmconvert.core.cache_keys import cache_key
from vlmconvert.core.hashes import sha256_of
from vlmconvert.core.toolchains import Toolchain, with_openvino
from vlmconvert.families import Family, family_of
from vlmconvert.kinds import Correction
from vlmconvert.modeldir.files import (
    TEMPLATE_JINJA,
    TOKENIZER_FILES,
    is_tokenizer_file,
)
from vlmconvert.modeldir.prompts import Prompter
from vlmconvert.modeldir.target import Target, release
from vlmconvert.runtime.markup import stated_frame

from ..jobs import JobRunner, in_background
from ..plan.model import Plan
from .repairs import align_templates, editable_template
from .tokenizer_ir_job import ConvertTokenizer, write_tokenizer_irs


def convert_tokenizer(
    folder: Path,
    output: Path,
    family: Family | None,
    target: Target,
    toolchain: Toolchain,
    runner: JobRunner,
    *,
    trusted: bool,
    passes: Collection[str],
) -> None:
    """Write the tokenizer IRs to `output`, and beside them the template as they hold it."""
    _, template = editable_template(folder) or (None, None)
    family = family or family_of("")
    is_served = Correction.SERVED_PROMPT in passes
    request = ConvertTokenizer(folder, output, template, trusted, Prompter(family, target.genai), is_served)
    toolchain = with_openvino(toolchain, release(target.runtime_version or ""))
    outputs = [output / file for file in TOKENIZER_FILES]
    if template:
        outputs.append(output / TEMPLATE_JINJA)
    inputs = {
        path.name: sha256_of(path)
        for path in sorted(folder.iterdir())
        if is_tokenizer_file(path.name) or path.suffix == ".py"
    }
    form = family.relabel is not None, repr(family.carried)
    settings = trusted, is_served, target.genai, family.model_type, form, stated_frame(folder)
    key = cache_key("tokenizer", [write_tokenizer_irs], inputs, template, settings, toolchain.pins)
    if not cache_entries.restore(key, output):
        runner.run(write_tokenizer_irs, request, "Converting the tokenizer", toolchain)
        cache_entries.store(key, "tokenizer IRs", outputs)
    list(align_templates(output))


@contextlib.contextmanager
def converting_tokenizer(plan: Plan, source: Path, runner: JobRunner) -> Iterator[Callable[[], Path]]:
    """Convert the source's tokenizer in the background. The call waits, and returns the folder with its files."""
    trusted = plan.trust_remote_code and plan.source.family.remote_code

    def work(converting: JobRunner) -> Path:
        folder = runner.new_folder("tokenizer")
        family = plan.source.family
        passes = [chosen.name for chosen in plan.passes]
        convert_tokenizer(
            source, folder, family, plan.target, plan.toolchain, converting, trusted=trusted, passes=passes
        )
        return folder

    if trusted:  # remote code imports torch, which beside the trace would add most of a gigabyte to the peak
        yield lambda: work(runner)
        return
    with in_background(runner, work) as conversion:
        yield conversion.result
