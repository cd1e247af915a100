"""A report as text and as GitHub annotations."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import PurePath
from typing import Any

from vlmconvert.core.wording import counted, listed, printable
from vlmconvert.kinds import Device

from .model import Finding, Report


def finding_lines(finding: Finding) -> list[str]:
    place = f"{finding.file}: " if finding.file else ""
    return [
        f"{finding.severity} {finding.rule} {finding.name}",
        f"  {place}{finding.message}",
        f"  fix: {finding.fix}",
    ]


def skipped_lines(report: Report) -> list[str]:
    rules_by_reason = defaultdict(list)
    for skipped in report.skipped:
        if skipped.applies:
            rules_by_reason[skipped.reason].append(skipped.rule)
    return [f"skipped {listed(rules, most=6)}: {reason}" for reason, rules in rules_by_reason.items()]


def compile_lines(compiles: Iterable[Mapping[str, Any]]) -> list[str]:
    """One for each generation. `compiles` are as the JSON report and the manifest hold them."""
    by_npu = defaultdict(list)
    for entry in compiles:
        by_npu[str(entry.get("npu"))].append(entry)
    lines = []
    for npu, entries in by_npu.items():
        failed = [entry.get("graph") for entry in entries if entry.get("ok") is not True]
        passed = f"{len(entries) - len(failed)} of {counted(len(entries), 'graph')}"
        rest = f"; {listed(failed)} did not compile" if failed else ""
        lines.append(f"{npu}: {passed} compiled with {entries[0].get('compiler')}, not executed{rest}")
    return lines


def tally(report: Report) -> str:
    severities = Counter(finding.severity for finding in report.findings)
    parts = [
        counted(severities[severity], severity) for severity in ("error", "warning", "note") if severities[severity]
    ]
    parts.append(f"{counted(len(report.passed), 'check')} passed")
    skipped = {entry.rule for entry in report.skipped if entry.applies}
    inapplicable = {entry.rule for entry in report.skipped} - skipped
    parts += [
        f"{len(rules)} {word}" for rules, word in ((skipped, "skipped"), (inapplicable, "not applicable")) if rules
    ]
    return ", ".join(parts)


def summary_lines(report: Report, *, show_skipped: bool) -> list[str]:
    """For a build, whose verdict and page have the rest."""
    lines = [line for finding in report.findings for line in finding_lines(finding)]
    skipped = dict.fromkeys(entry.rule for entry in report.skipped if entry.applies)
    if show_skipped:
        lines += skipped_lines(report)
    elif skipped:
        lines.append(f"skipped: {listed(skipped)}; --show-skipped says why")
    if report.budget and report.device == Device.NPU:
        lines.append(f"prompt tokens: {report.budget}")
    return lines + _answer_lines(report)


def detail_lines(report: Report) -> list[str]:
    lines = [line for finding in report.findings for line in finding_lines(finding)]
    lines += skipped_lines(report)
    if report.budget:
        lines.append(f"prompt tokens: {report.budget}")
    if report.memory:
        lines.append(f"memory: {report.memory}")
    lines += compile_lines(map(asdict, report.compiles))
    lines += [f"ran {run}" for run in report.runs]
    lines += [f"as the source's code would: {path}" for path in report.paths]
    return lines + _answer_lines(report)


def _answer_lines(report: Report) -> list[str]:
    lines = [f"answer: {report.example}"] if report.example else []
    if quality := report.quality:
        lines.append(f"quality: {quality}")
        lines += [f"  {quality.lower_resolution}"] if quality.lower_resolution else []
        lines += [f"  equal to the source's, as it ships: {path}" for path in quality.paths]
        lines += [f"task: {quality.task}"] if quality.task else []
    return lines


def as_text(report: Report) -> str:
    target = f"{report.model_type or 'unknown model'} for {report.runtime} on {report.device.upper()}"
    return printable("\n".join([*detail_lines(report), f"{report.directory} ({target}): {tally(report)}"]))


def as_github(report: Report) -> str:
    lines = []
    for finding in report.findings:
        level = "notice" if finding.severity == "note" else finding.severity
        file = _property(PurePath(report.directory, finding.file).as_posix())
        title = _property(f"{finding.rule} {finding.name}")
        lines.append(f"::{level} file={file},title={title}::{_data(f'{finding.message} Fix: {finding.fix}')}")
    lines += [f"::notice title=Not checked::{_data(line)}" for line in skipped_lines(report)]
    return "\n".join([*lines, tally(report)])


def _data(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


FORMATS = {"text": as_text, "github": as_github}
