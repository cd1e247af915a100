"""What a model did with one sample, and how that is kept for a later run."""

import contextlib
from dataclasses import asdict, dataclass
from pathlib import Path

from vlmconvert.core.textfiles import read_json_object, write_json


@dataclass(frozen=True)
class Said:
    text: str
    finished: bool = True
    refusal: str | None = None
    """Why it could not take the sample."""
    first_token_ms: float | None = None
    image_ms: float | None = None
    tokens_per_second: float | None = None

    @staticmethod
    def read(file: Path) -> "Said | None":
        with contextlib.suppress(OSError, ValueError, TypeError):  # absent, or cut by a kill
            return Said(**read_json_object(file))
        return None

    def keep(self, file: Path) -> None:
        keep(file, asdict(self))


def keep(file: Path, value: object) -> None:
    """With a full or read-only cache the run goes on, and only cannot be resumed."""
    with contextlib.suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        write_json(file, value)
