"""Apply the rules to a model, so that one cause gives one finding and nothing unchecked counts as passed."""

from collections.abc import Iterable

from vlmconvert.core.errors import UsageError, VlmconvertError, nearest
from vlmconvert.core.progress import Step
from vlmconvert.core.wording import shortened
from vlmconvert.kinds import Repair
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import TOKENIZER_FILES
from vlmconvert.modeldir.model import Model, family_if_any

from . import advice
from .advice import RESTORE_VALUE
from .check import Check, Gap, NotApplicable
from .evidence import BUDGET, COMPILATION, GENERATION_RUNS, MEMORY, PATHS, QUALITY
from .gather.compiling import reported_compile
from .gather.gatherer import Gatherer
from .gather.generation import reported_example, reported_runs
from .gather.paths import reported_paths
from .options import Options
from .report.model import Finding, Report, Skipped
from .rule import Fault, Rule
from .rules import RULE_WORDS, RULES
from .rules.files import unusable_setting

_RULE_BY_CODE = {rule.code: rule for rule in RULES}


def rule_names() -> dict[str, str]:
    return {rule.code: rule.name for rule in RULES}


def chosen_codes(select: Iterable[str] = (), ignore: Iterable[str] = ()) -> set[str]:
    return (_matching(select) or {rule.code for rule in RULES}) - _matching(ignore)


def _matching(selectors: Iterable[str]) -> set[str]:
    codes = set()
    for selector in ",".join([selectors] if isinstance(selectors, str) else selectors).replace(",", " ").split():
        found = {rule.code for rule in RULES if rule.code.startswith(selector.upper()) or rule.name == selector.lower()}
        if not found:
            guess = nearest(selector, RULE_WORDS)
            hint = f"Did you mean {guess}? " if guess else ""
            raise UsageError(f"No rule is called {selector!r}.", f"{hint}`vlmconvert explain --list` shows them all.")
        codes |= found
    return codes


def examine(model: Model, codes: set[str], options: Options) -> Report:
    return Examination(model, codes, options).report()


class Examination:
    def __init__(self, model: Model, codes: set[str], options: Options) -> None:
        self.model = Model(model.directory.unmarked(), model.target)
        """Its files that the rules have found faulty cannot be read."""
        self._codes = codes
        self._options = options
        self._findings: list[Finding] = []
        self._skipped: list[Skipped] = []
        self._gatherer = Gatherer(self.model, options, self._findings)

    def report(self) -> Report:
        """Apply the rules, and return all that was found."""
        chosen = [rule for rule in RULES if rule.code in self._codes]
        for rule in RULES:
            if rule in chosen and QUALITY not in rule.needs:
                detail = f"{rule.code} {rule.name}"
                self._options.progress(
                    Step("Checking the directory", chosen.index(rule), len(chosen), "checks", detail=detail)
                )
            self._apply_if_chosen(rule)
        findings = tuple(finding for finding in self._findings if finding.rule in self._codes)
        not_passed = {entry.rule for entry in self._skipped} | {finding.rule for finding in findings}
        model = self.model
        family = family_if_any(model.directory)
        generation = self._gatherer.found(GENERATION_RUNS)
        paths = self._gatherer.found(PATHS)
        return Report(
            directory=model.directory.name,
            model_type=family.model_type if family else None,
            device=model.target.device.value,
            runtime=model.target.runtime.value,
            findings=findings,
            skipped=tuple(self._skipped),
            passed=tuple(rule.code for rule in RULES if rule.code not in not_passed),
            runs=reported_runs(generation) if generation else (),
            budget=self._gatherer.found(BUDGET),
            memory=self._gatherer.found(MEMORY),
            quality=self._gatherer.found(QUALITY),
            compiles=tuple(map(reported_compile, self._gatherer.found(COMPILATION) or ())),
            paths=reported_paths(paths, model) if paths else (),
            passes=model.directory.recorded.passes,
            example=reported_example(generation) if generation else None,
        )

    def _apply_if_chosen(self, rule: Rule) -> None:
        if rule.code in self._codes:
            self._skipped += self._apply(rule)
            return
        if rule.marks_faulty:  # or its fault would resurface in other rules
            self._apply(rule)
        self._skipped.append(Skipped(rule.code, "not selected"))

    def _earlier_error(self, rule: Rule) -> Finding | None:
        errors = (finding for finding in self._findings if finding.severity == "error")
        return next((error for error in errors if rule.waits_for(_RULE_BY_CODE[error.rule])), None)

    def _apply(self, rule: Rule) -> list[Skipped]:
        if earlier := self._earlier_error(rule):
            return [Skipped(rule.code, f"{earlier.rule} must be fixed first")]
        if QUALITY in rule.needs:  # an OSError of the comparison is no failure to read the directory
            self._gatherer.gather(QUALITY)
        try:
            if rule.concerns:
                rule.concerns(self.model)
            evidence = {need: self._gatherer.gather(need) for need in rule.needs}
            check = Check(self.model, evidence, self._findings, self._options.all_weights)
            with check.part():
                for fault in rule.function(self.model, check):
                    self._record(rule, fault)
        except NotApplicable as reason:
            return [Skipped(rule.code, str(reason), applies=False)]
        except OSError as error:
            raise VlmconvertError(
                f"Reading {error.filename or self.model.directory.name} failed: {error.strerror}.",
                "Check the disk and the permissions, and that nothing is changing the directory.",
            ) from error
        return list(dict.fromkeys(self._skip_for(rule, gap) for gap in check.gaps))

    def _skip_for(self, rule: Rule, gap: Gap) -> Skipped:
        if isinstance(gap, Blocked):
            reason = f"{gap}; {gap.advice}" if gap.advice else str(gap)
            return Skipped(rule.code, reason, advice=gap.advice)
        self._record(unusable_setting, Fault(gap.file, f"{gap}.", RESTORE_VALUE, gap.expected, repr(gap.value)))
        return Skipped(rule.code, f"{gap.key} in {gap.file} is unusable")

    def _record(self, rule: Rule, fault: Fault) -> None:
        repair = self._repair_of(rule, fault)
        finding = Finding(
            rule=rule.code,
            name=rule.name,
            severity=fault.severity or rule.severity,
            file=fault.file,
            message=fault.message,
            fix=advice.with_repair(fault, repair, self.model) if repair else fault.fix,
            expected=None if fault.expected is None else shortened(fault.expected, 200),
            actual=None if fault.actual is None else shortened(fault.actual, 200),
            repair=repair.value if repair else None,
        )
        if finding not in self._findings:
            self._findings.append(finding)
        if rule.marks_faulty and finding.severity == "error":
            for file in (fault.file, *fault.also):
                self.model.directory.mark_faulty(file, rule.code)

    def _repair_of(self, rule: Rule, fault: Fault) -> Repair | None:
        repair = fault.repair
        if rule.marks_faulty and {fault.file, *fault.also} <= set(TOKENIZER_FILES):
            repair = Repair.CONVERT_TOKENIZER  # whatever is wrong with these files, they can be written anew
        if repair is None or not advice.is_possible(repair, self.model):
            return None
        return None if repair in self._options.repairs_made and fault.repair_for is None else repair
