"""`validate`: the rules, and on request the comparison with the source, which needs the converter."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.pages import refuse_page
from vlmconvert.core.paths import user_path
from vlmconvert.core.progress import Progress, silent
from vlmconvert.core.wording import listed
from vlmconvert.evaluation.agreement import Thumbnails
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import model_for
from vlmconvert.modeldir.target import given_npus
from vlmconvert.runtime.compiler.choosing import GET_A_COMPILER, without_compiler
from vlmconvert.validators.engine import Examination, chosen_codes
from vlmconvert.validators.options import Generating, Options
from vlmconvert.validators.report.model import Report
from vlmconvert.validators.report.page import write_page


def validate(
    directory: str | Path,
    *,
    device: str | None = None,
    runtime: str | None = None,
    runtime_version: str | None = None,
    image_size: str | tuple[int, int] | None = None,
    images: int | None = None,
    max_prompt_len: int | None = None,
    memory: str | int | None = None,
    max_allocation: str | int | None = None,
    concurrency: int | None = None,
    properties: dict[str, Any] | None = None,
    run: bool = False,
    all_weights: bool = False,
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    trust_remote_code: bool = False,
    timeout: float | None = None,
    against: str | Path | None = None,
    probes: str | Path | None = None,
    min_top1: float | None = None,
    max_kl: float | None = None,
    page: str | Path | None = None,
    force: bool = False,
    npu: str | Iterable[str] = (),
    progress: Progress = silent,
) -> Report:
    """Check a model directory or a Hub repository. Faults are findings in the report, not exceptions.

    Unstated arguments come from the directory's manifest; without one, the target is the CPU and a runtime that
    supports the family. `select` and `ignore` take rule codes, their prefixes or rule names. `against` is the source,
    or its recipe, to compare the answers with. `page` is where to write the report as HTML. It replaces an unedited
    earlier report, and with `force` any HTML file. `npu` are the NPU generations to compile for.
    """
    codes = chosen_codes(select, ignore)
    settings = {"probes": probes, "min_top1": min_top1, "max_kl": max_kl}
    if against is None and (stated := [name for name, value in settings.items() if value is not None]):
        raise UsageError(f"--{stated[0].replace('_', '-')} needs a source to compare with.", "Add --against SOURCE.")
    if page is not None:
        refuse_page(user_path(page), force=force)
    npus = given_npus(npu)
    if lacking := without_compiler(npus):
        raise UsageError(f"This machine has no NPU compiler for {listed(lacking)}.", GET_A_COMPILER)
    with_weights = run or all_weights or against is not None or bool(npus)
    model = model_for(
        open_directory(directory, with_weights=with_weights, progress=progress),
        device=device,
        runtime=runtime,
        runtime_version=runtime_version,
        image_size=image_size,
        images=images,
        max_prompt_len=max_prompt_len,
        memory=memory,
        max_allocation=max_allocation,
        concurrency=concurrency,
        properties=properties,
        npu=npus,
    )
    thumbnails: Thumbnails = {}
    compare = None
    if against is not None:
        from vlmconvert.api.against import measure, plan_comparison  # only a comparison pays for this import

        plan = plan_comparison(model, against, settings, trust_remote_code=trust_remote_code)
        compare = partial(measure, plan, model, thumbnails, progress)
    generating = Generating.FULLY if run else Generating.NOT
    options = Options(
        generating, all_weights, trust_remote_code, progress, timeout, compiling=bool(npus), compare=compare
    )
    examination = Examination(model, codes, options)
    report = examination.report()
    if page is not None:
        refuse_page(user_path(page), force=force)
        write_page(user_path(page), report, examination.model, thumbnails, str(directory))
    return report
