"""A report as one HTML page that needs no other file. The same report gives the same bytes."""

from dataclasses import asdict
from pathlib import Path

from vlmconvert.core.pages import Axis, render_page
from vlmconvert.evaluation.agreement import Quality, Thumbnails, worst_probes
from vlmconvert.modeldir.model import Model

from .model import Report
from .text import compile_lines, skipped_lines, tally

_PLOT = {"left": 56, "right": 620, "top": 16, "bottom": 236}


def _axes(quality: Quality) -> tuple[Axis, Axis]:
    sizes = [trial.size for trial in quality.trials]
    margin = max(0.06 * (max(sizes) - min(sizes)), 0.04 * max(sizes))  # so that near sizes still get distinct ticks
    lowest = min(quality.floors.min_top1 or 1, *(trial.top1 for trial in quality.trials))
    bottom = max(0, 1 - 0.2 * (int((1.01 - lowest) / 0.2) + 1))
    x = Axis(min(sizes) - margin, max(sizes) + margin, _PLOT["left"], _PLOT["right"])
    return x, Axis(bottom, 1, _PLOT["bottom"], _PLOT["top"])


def write_page(
    path: Path, report: Report, model: Model, thumbnails: Thumbnails, name: str | None, adapter: str | None = None
) -> None:
    quality = report.quality
    worst = [(quality.probes[index], thumbnails.get(index, [])) for index in worst_probes(quality)] if quality else []
    values: dict[str, object] = {
        "report": report,
        "quality": quality,
        "title": name or (model.family.title if report.model_type else "Unknown model"),
        "adapter": adapter,
        "tally": tally(report),
        "skipped": skipped_lines(report),
        "compiles": compile_lines(map(asdict, report.compiles)),
        "submodels": model.submodel_table(),
        "worst": worst,
        "axes": _axes(quality) if quality and len(quality.trials) > 1 else None,
    }
    render_page(path, __package__, values, lambda text: text.replace(str(model.directory.path), "."))
