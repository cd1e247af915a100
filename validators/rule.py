"""How a rule is declared. Its name is its function's, and its explanation is the docstring."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from vlmconvert.kinds import Repair, Severity
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.target import Target

from .check import Check
from .evidence import Evidence


@dataclass(frozen=True)
class Fault:
    file: str
    message: str
    fix: str
    """What the user can do without `vlmconvert fix`."""
    expected: object = None
    actual: object = None
    severity: Severity | None = None
    """Where this case is milder than the rule's worst."""
    also: tuple[str, ...] = ()
    """Other files that the same cause makes unusable."""
    repair: Repair | None = None
    """The repair that removes it. The engine advises `vlmconvert fix` if that repair can be made."""
    repair_for: Target | None = None
    """The target to give `vlmconvert fix`, if it is not the one that is being checked."""


RuleFunction = Callable[[Model, Check], Iterable[Fault]]


@dataclass(frozen=True)
class Rule:
    code: str
    severity: Severity
    function: RuleFunction
    needs: tuple[Evidence[Any], ...]
    concerns: Callable[[Model], None] | None
    """Raises NotApplicable before any evidence is gathered."""
    after: tuple[str, ...]
    """Codes and whole groups. The rule is skipped if one of them has found an error."""
    marks_faulty: bool
    """Later rules skip a file in which this one finds an error."""
    stops_others: bool
    """False if its errors say nothing about whether the model works."""

    @property
    def name(self) -> str:
        return self.function.__name__.replace("_", "-")

    @property
    def group(self) -> str:
        return self.code.rstrip("0123456789")

    @property
    def explanation(self) -> str:
        return inspect.getdoc(self.function) or ""

    def waits_for(self, earlier: "Rule") -> bool:
        return earlier.stops_others and (earlier.code in self.after or earlier.group in self.after)


def rule(
    code: str,
    severity: Severity,
    *,
    needs: Iterable[Evidence[Any]] = (),
    concerns: Callable[[Model], None] | None = None,
    after: tuple[str, ...] = (),
    marks_faulty: bool = False,
    stops_others: bool = True,
) -> Callable[[RuleFunction], Rule]:
    return lambda function: Rule(code, severity, function, tuple(needs), concerns, after, marks_faulty, stops_others)
