"""Run the rules over a directory, so that one cause gives one finding and nothing unchecked counts as passed."""

from collections.abc import Iterable
from typing import Any

from vlmconvert.core.errors import UsageError, VlmconvertError, nearest
from vlmconvert.core.progress import Step
from vlmconvert.core.wording import shortened
from vlmconvert.families import UnusableValue
from vlmconvert.modeldir.directory import ModelDirectory
from vlmconvert.modeldir.target import resolve_target

from .report.model import Finding, Report, Skipped
from .rule import Fault, Rule
from .rules import RULES
from .rules.files import unusable_setting
from .subject import NotApplicable, Options, Subject, family_if_any


def subject_for(directory: ModelDirectory, options: Options, **target: Any) -> Subject:
    return Subject(directory, resolve_target(directory.recipe, family_if_any(directory), **target), options)


def chosen_codes(select: Iterable[str] = (), ignore: Iterable[str] = ()) -> set[str]:
    return (_matching(select) or {rule.code for rule in RULES}) - _matching(ignore)


def _matching(selectors: Iterable[str]) -> set[str]:
    codes = set()
    for selector in ",".join([selectors] if isinstance(selectors, str) else selectors).replace(",", " ").split():
        found = {rule.code for rule in RULES if rule.code.startswith(selector.upper()) or rule.name == selector.lower()}
        if not found:
            guess = nearest(selector, [word for rule in RULES for word in (rule.code, rule.name)])
            hint = f"Did you mean {guess}? " if guess else ""
            raise UsageError(f"No rule is called {selector!r}.", f"{hint}`vlmconvert explain --list` shows them all.")
        codes |= found
    return codes


def examine(subject: Subject, codes: set[str]) -> Report:
    subject.options.progress(Step("Checking the directory"))
    skipped: list[Skipped] = []
    for rule in RULES:
        # An unselected rule that condemns files still runs, or its fault would resurface in other rules.
        gaps = _apply(rule, subject) if rule.code in codes or rule.marks_faulty else []
        skipped += gaps if rule.code in codes else [Skipped(rule.code, "not selected")]
    findings = tuple(finding for finding in subject.findings if finding.rule in codes)
    not_passed = {entry.rule for entry in skipped} | {finding.rule for finding in findings}
    family = family_if_any(subject.directory)
    return Report(
        directory=subject.directory.name,
        model_type=family.model_type if family else None,
        device=subject.target.device.value,
        runtime=subject.target.runtime.value,
        findings=findings,
        skipped=tuple(skipped),
        passed=tuple(rule.code for rule in RULES if rule.code not in not_passed),
        runs=tuple(subject.runs),
        budget=subject.budget,
        memory=subject.memory,
        quality=subject.quality,
    )


def _apply(rule: Rule, subject: Subject) -> list[Skipped]:
    for finding in subject.findings:
        if finding.severity == "error" and finding.rule.startswith(rule.after):
            return [Skipped(rule.code, f"{finding.rule} must be mended first")]
    subject.gaps.clear()
    try:
        with subject.part():
            for fault in rule.check(subject):
                _record(rule, fault, subject)
    except NotApplicable as reason:
        return [Skipped(rule.code, str(reason), applies=False)]
    except OSError as error:
        raise VlmconvertError(
            f"Reading {error.filename or subject.directory.name} failed: {error.strerror}.",
            "Check the disk and the permissions, and that nothing is changing the directory.",
        ) from error
    reasons = []
    for gap in subject.gaps:
        if isinstance(gap, UnusableValue):
            fix = "Restore the value from the source model, or export again."
            _record(unusable_setting, Fault(gap.file, f"{gap}.", fix, gap.expected, repr(gap.value)), subject)
        reasons.append(f"{gap.key} in {gap.file} is unusable" if isinstance(gap, UnusableValue) else str(gap))
    return [Skipped(rule.code, reason) for reason in dict.fromkeys(reasons)]


def _record(rule: Rule, fault: Fault, subject: Subject) -> None:
    expected, actual = (None if value is None else shortened(value, 200) for value in (fault.expected, fault.actual))
    severity = fault.severity or rule.severity
    finding = Finding(rule.code, rule.name, severity, fault.file, fault.message, fault.fix, expected, actual)
    if finding not in subject.findings:
        subject.findings.append(finding)
    if rule.marks_faulty and severity == "error":
        for file in (fault.file, *fault.also):
            subject.directory.mark_faulty(file, rule.code)
