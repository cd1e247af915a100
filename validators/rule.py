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
    condemns: bool
    after: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.check.__name__.replace("_", "-")

    @property
    def explanation(self) -> str:
        return inspect.getdoc(self.check) or ""

    @property
    def summary(self) -> str:
        return self.explanation.partition("\n")[0]


def rule(
    code: str, severity: Severity, *, condemns: bool = False, after: tuple[str, ...] = ()
) -> Callable[[Check], Rule]:
    """`condemns`: later rules skip a file that this one faults. `after`: skip if one of these found an error."""
    return lambda check: Rule(code, severity, check, condemns, after)
