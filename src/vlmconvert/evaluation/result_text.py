"""An evaluation as a table, in sentences and as CSV."""

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import asdict

from vlmconvert.core.wording import byte_size, counted, listed, table
from vlmconvert.evaluation.results import Evaluation, Interval, Result, described, worst_first

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_WORST_SHOWN = 3


def _cell(value: float | None, form: str, interval: Interval | None = None, unit: str = "") -> str:
    if value is None:
        return ""
    bounds = f" ({interval[0]:{form}} to {interval[1]:{form}})" if interval else ""
    return f"{value:{form}}{unit}{bounds}"


def _digits(row: Result) -> int:
    """Readers differ by tenths of a percent."""
    return 2 if row.error_rate is None else 4


Columns = dict[str, Callable[[Result], str]]
_ANSWERS: Columns = {
    "size": lambda row: byte_size(row.size) if row.size else "",
    "score": lambda row: _cell(row.score, f".{_digits(row)}f", row.score_interval),
    "error rate": lambda row: _cell(row.error_rate, ".2%"),
    "difference": lambda row: _cell(row.difference, f"+.{_digits(row)}f", row.difference_interval),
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
    places = dict.fromkeys(f"{row.runtime} on {row.device}" for row in ran if row.first_token_ms is not None)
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
                most = f"{abs(low):.{_digits(row)}f}"
                yield f"These samples do not tell {row.directory} from {baseline}; it may be up to {most} worse."
        elif row.same_answers is not None:
            yield f"{row.directory} answers {row.same_answers:.0%} of the samples as {baseline} does."
        if row.failed_fields:
            fields = listed((f"{name} ({share:.0%})" for name, share in row.failed_fields.items()), most=5)
            yield f"The fields that {row.directory} gets wrong most often are {fields}."
    source = evaluation.source
    if source and (missed := sum(answer.score == 0 for answer in source.answers)):
        yield f"The source itself gets {missed:,} of {source.scored:,} wrong, which no conversion will fix."


def as_text(evaluation: Evaluation) -> str:
    blocks = ["\n".join(table(rows)) for rows in tables(evaluation)]
    sentences = [method(evaluation), *(f"note: {note}" for note in evaluation.notes), *conclusions(evaluation)]
    worst = [] if evaluation.failures else list(filter(None, map(_worst, evaluation.results)))
    failures = [f"FAILED: {failure}" for failure in evaluation.failures]
    return "\n\n".join([*blocks, *worst, "\n".join(sentences), *failures])


def _worst(row: Result) -> str:
    lines = [f"  {described(answer)}" for answer in worst_first(row.answers)[:_WORST_SHOWN]]
    return "\n".join([f"The worst answers of {row.directory}:", *lines]) if lines else ""


def _as_text_cell(value: object) -> object:
    """Or a spreadsheet would compute it."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _flat(row: Result, role: str) -> dict[str, object]:
    cells: dict[str, object] = {}
    for name, value in asdict(row).items():
        if name.endswith(("_interval", "_spread")):
            stem = name.rpartition("_")[0]
            cells[f"{stem}_low"], cells[f"{stem}_high"] = value or (None, None)
        elif name not in ("answers", "failed_fields", "error_rate"):
            cells[name] = value
    return cells | {"role": role, "error_rate": row.error_rate}


def _sample_rows(row: Result) -> Iterator[dict[str, object]]:
    for answer in row.answers:
        asked = {"directory": row.directory, "name": answer.name, "prompt": answer.prompt}
        said = {"accepted": "|".join(answer.accepted), "answer": answer.answer, "score": answer.score}
        wrong = "|".join(name for name, is_right in answer.fields.items() if not is_right)
        yield asked | said | {"finished": answer.finished, "refusal": answer.refusal, "wrong_fields": wrong}


def as_csv(evaluation: Evaluation, *, per_sample: bool = False) -> str:
    rows = [_flat(row, "source" if row is evaluation.source else "directory") for row in evaluation.rows]
    if per_sample:
        rows = [sample for row in evaluation.rows for sample in _sample_rows(row)] or rows
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _as_text_cell(cell) for name, cell in row.items()} for row in rows)
    return text.getvalue().removesuffix("\n")
