"""How a rule is declared. Its name is its function's, and its explanation is the docstring."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .report.model import Severity
from .subject import Subject


@dataclass(frozen=True)
class Fault:
    file: str
    message: str
    fix: str
    expected: object = None
    actual: object = None
    severity: Severity | None = None
    """Where this case is milder than the rule's worst."""
    also: tuple[str, ...] = ()
    """Other files that the same cause makes unusable."""


Check = Callable[[Subject], Iterable[Fault]]


@dataclass(frozen=True)
class Rule:
    code: str
    severity: Severity
    check: Check
    marks_faulty: bool
    after: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.check.__name__.replace("_", "-")

    @property
    def explanation(self) -> str:
        return inspect.getdoc(self.check) or ""


def rule(
    code: str, severity: Severity, *, marks_faulty: bool = False, after: tuple[str, ...] = ()
) -> Callable[[Check], Rule]:
    """`condemns`: later rules skip a file that this one faults. `after`: skip if one of these found an error."""
    return lambda check: Rule(code, severity, check, marks_faulty, after)
