"""An evaluation as a table, in sentences and as CSV."""

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import asdict

from vlmconvert.core.wording import byte_size, counted, table
from vlmconvert.evaluation.results import Evaluation, Interval, Result

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _cell(value: float | None, form: str, interval: Interval | None = None, unit: str = "") -> str:
    if value is None:
        return ""
    bounds = f" ({interval[0]:{form}} to {interval[1]:{form}})" if interval else ""
    return f"{value:{form}}{unit}{bounds}"


Columns = dict[str, Callable[[Result], str]]
_ANSWERS: Columns = {
    "size": lambda row: byte_size(row.size) if row.size else "",
    "score": lambda row: _cell(row.score, ".2f", row.score_interval),
    "difference": lambda row: _cell(row.difference, "+.2f", row.difference_interval),
    "same answers": lambda row: _cell(row.same_answers, ".0%"),
}
_SPEED: Columns = {
    "load": lambda row: _cell(row.load_seconds, ".1f", unit=" s"),
    "first token": lambda row: _cell(row.first_token_ms, ".0f", row.first_token_ms_spread, " ms"),
    "of it images": lambda row: _cell(row.image_ms, ".0f", unit=" ms"),
    "tokens/s": lambda row: _cell(row.tokens_per_second, ".1f", row.tokens_per_second_spread),
    "peak memory": lambda row: byte_size(row.peak_memory) if row.peak_memory else "",
}


def tables(evaluation: Evaluation) -> list[list[list[str]]]:
    """One for the answers and one for the speed, each with its header, and without empty rows and columns."""
    found = []
    for columns in (_ANSWERS, _SPEED):
        filled = {name: cell for name, cell in columns.items() if any(map(cell, evaluation.rows))}
        rows = [[row.directory, *(cell(row) for cell in filled.values())] for row in evaluation.rows]
        if filled:
            found.append([["model", *filled], *(row for row in rows if any(row[1:]))])
    return found


def method(evaluation: Evaluation) -> str:
    ran = [row for row in evaluation.rows if not row.error]
    if not ran:
        return "No model ran."
    places = dict.fromkeys(f"{row.runtime} on {row.device}" for row in ran if row.load_seconds is not None)
    sentences = []
    if evaluation.metric:
        sentences.append(
            f"Scores are by `{evaluation.metric}` on {counted(ran[0].scored, 'sample')}, with 95% intervals."
        )
    if places:
        sentences.append(
            f"Times are medians of {counted(ran[0].samples, 'sample')} after a warm-up, with the 10th and 90th "
            f"percentile, in {' and '.join(places)} ({evaluation.machine})."
        )
    return " ".join(sentences)


def conclusions(evaluation: Evaluation) -> Iterator[str]:
    baseline = "the source" if evaluation.source and not evaluation.source.error else evaluation.baseline
    for row in evaluation.rows:
        if row.error:
            yield f"{row.directory} did not run: {row.error}"
        elif row.difference_interval:
            low, high = row.difference_interval
            if low > 0 or high < 0:
                yield f"{row.directory} scores {'higher' if low > 0 else 'lower'} than {baseline}, by more than noise."
            else:
                yield f"These samples do not tell {row.directory} from {baseline}; it may be up to {-low:.2f} worse."
        elif row.same_answers is not None:
            yield f"{row.directory} answers {row.same_answers:.0%} of the samples as {baseline} does."
    source = evaluation.source
    if source and (missed := sum(answer.score == 0 for answer in source.answers)):
        yield f"The source itself gets {missed:,} of {source.scored:,} wrong, which no conversion will fix."


def as_text(evaluation: Evaluation) -> str:
    blocks = ["\n".join(table(rows)) for rows in tables(evaluation)]
    sentences = [method(evaluation), *(f"note: {note}" for note in evaluation.notes), *conclusions(evaluation)]
    return "\n\n".join([*blocks, "\n".join(sentences)])


def _flat(row: Result, role: str) -> dict[str, object]:
    cells: dict[str, object] = {}
    for name, value in asdict(row).items():
        if name.endswith(("_interval", "_spread")):
            stem = name.rpartition("_")[0]
            cells[f"{stem}_low"], cells[f"{stem}_high"] = value or (None, None)
        elif isinstance(value, str) and value.startswith(_FORMULA_STARTS):
            cells[name] = f"'{value}"  # or a spreadsheet would compute it
        elif name != "answers":
            cells[name] = value
    return cells | {"role": role}


def as_csv(evaluation: Evaluation) -> str:
    rows = [_flat(row, "source" if row is evaluation.source else "directory") for row in evaluation.rows]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().removesuffix("\n")
