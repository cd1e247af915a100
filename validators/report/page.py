"""A report as one HTML page that needs no other file. The same report gives the same bytes."""

import os
from dataclasses import asdict, dataclass
from importlib import resources
from pathlib import Path

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.own_pages import sealed_page
from vlmconvert.core.paths import exists
from vlmconvert.core.wording import byte_size, printable
from vlmconvert.evaluation.agreement import Quality, Thumbnails, worst_probes
from vlmconvert.modeldir.model import Model

from .model import Report
from .text import compile_lines, skipped_lines, tally

_PLOT = {"left": 56, "right": 620, "top": 16, "bottom": 236}


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    start: float
    end: float

    def at(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[float]:
        return [self.low + (self.high - self.low) * step / 4 for step in range(5)]


def _axes(quality: Quality) -> tuple[_Axis, _Axis]:
    sizes = [trial.size for trial in quality.trials]
    margin = max(0.06 * (max(sizes) - min(sizes)), 0.04 * max(sizes))  # so that near sizes still get distinct ticks
    lowest = min(quality.floors.min_top1 or 1, *(trial.top1 for trial in quality.trials))
    bottom = max(0, 1 - 0.2 * (int((1.01 - lowest) / 0.2) + 1))
    x = _Axis(min(sizes) - margin, max(sizes) + margin, _PLOT["left"], _PLOT["right"])
    return x, _Axis(bottom, 1, _PLOT["bottom"], _PLOT["top"])


def refuse_unwritable(path: Path) -> None:
    """Before the work that the page reports."""
    if not exists(path.parent) or not os.access(path.parent, os.W_OK) or (exists(path) and path.is_dir()):
        raise UsageError(f"{path} cannot be written.", "Name a file in a folder that you can write to.")
    if exists(path) and path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{path} exists, and is not an HTML page.", "Name another file.")


def write_page(
    path: Path, report: Report, model: Model, thumbnails: Thumbnails, name: str | None, adapter: str | None = None
) -> None:
    import jinja2

    def shown(value: object) -> str:
        return printable(str(value).replace(str(model.directory.path), "."))

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined, finalize=shown
    )
    environment.filters["bytes"] = byte_size
    template = environment.from_string(resources.files(__package__).joinpath("page.html.jinja").read_text("utf-8"))
    quality = report.quality
    text = template.render(
        report=report,
        quality=quality,
        title=name or (model.family.title if report.model_type else "Unknown model"),
        adapter=adapter,
        tally=tally(report),
        skipped=skipped_lines(report),
        compiles=compile_lines(map(asdict, report.compiles)),
        submodels=model.submodel_table(),
        worst=[(quality.probes[index], thumbnails.get(index, [])) for index in worst_probes(quality)]
        if quality
        else [],
        axes=_axes(quality) if quality and len(quality.trials) > 1 else None,
    )
    try:
        path.write_bytes(sealed_page(text.encode()))
    except PermissionError as error:
        raise VlmconvertError(f"{path} cannot be written: {error.strerror}.", "Name another file.") from error
