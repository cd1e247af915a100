"""What a validation found, and what it did not check."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    rule: str
    name: str
    severity: Severity
    """`error` will fail or answer wrongly on the target; `warning` will under some use."""
    file: str
    message: str
    fix: str
    expected: str | None = None
    actual: str | None = None


@dataclass(frozen=True)
class Skipped:
    rule: str
    reason: str
    applies: bool = True
    """False when the rule has nothing to say about this family or target."""


@dataclass(frozen=True)
class Run:
    """One runtime that loaded the directory and answered."""

    runtime: str
    backend: str
    device: str
    scenarios: tuple[str, ...]

    def __str__(self) -> str:
        backend = f" ({self.backend})" if self.backend else ""
        return f"{self.runtime}{backend} on {self.device}: {', '.join(self.scenarios)}"


@dataclass(frozen=True)
class Budget:
    """How a prompt's tokens are spent."""

    images: int
    image_size: str
    image_tokens: int
    template_tokens: int
    limit: int | None
    limit_name: str
    largest_image: str | None
    """The largest square that leaves room for a question; "any" if all do; None if none does."""

    @property
    def room_for_text(self) -> int | None:
        return None if self.limit is None else self.limit - self.image_tokens - self.template_tokens

    def __str__(self) -> str:
        spent = (
            f"{self.image_tokens:,} for {self.images} x {self.image_size} + {self.template_tokens:,} for the template"
        )
        if self.limit is None:
            return spent
        largest = {None: "no image fits", "any": "any image fits"}.get(
            self.largest_image, f"the largest square that fits is {self.largest_image}"
        )
        return f"{spent} + {self.room_for_text:,} left for text = the {self.limit_name} of {self.limit:,}; {largest}"


@dataclass(frozen=True)
class Report:
    directory: str
    model_type: str | None
    device: str
    runtime: str
    findings: tuple[Finding, ...]
    skipped: tuple[Skipped, ...]
    passed: tuple[str, ...]
    runs: tuple[Run, ...] = ()
    budget: Budget | None = None

    @property
    def ok(self) -> bool:
        return not self.errors

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}
