"""Typed access to JSON settings that may have been edited by hand."""

from dataclasses import dataclass
from typing import Any

# No size or count in a model comes near this, and formulas stay cheap below it.
_LARGEST_COUNT = 1 << 31
GENAI_LAYOUT = "genai_layout"


class UnusableValue(Exception):
    """A setting is absent or is not the kind of value that it has to be."""

    def __init__(self, file: str, key: str, value: object, expected: str) -> None:
        super().__init__(file, key, value, expected)
        self.file = file
        self.key = key
        self.value = value
        self.expected = expected

    def __str__(self) -> str:
        found = "absent" if self.value is None else repr(self.value)[:60]
        return f"{self.key} is {found}, but must be {self.expected}"


@dataclass(frozen=True)
class Values:
    """One JSON object, read by dotted keys. A null counts as absent."""

    file: str
    data: dict[str, Any]

    def get(self, key: str) -> Any:
        value: Any = self.data
        for name in key.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def first_key(self, *keys: str) -> str:
        """The first of several spellings that is present, or else the first."""
        return next((key for key in keys if self.get(key) is not None), keys[0])

    def count(self, key: str, default: int | None = None, *, least: int = 1, most: int = _LARGEST_COUNT) -> int:
        value = self.get(key)
        if value is None and default is not None:
            return default
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if type(value) is not int or not least <= value <= most:
            raise UnusableValue(self.file, key, value, f"a whole number from {least} to {most:,}")
        return value

    def optional_count(self, key: str, *, least: int = 1) -> int | None:
        return None if self.get(key) is None else self.count(key, least=least)

    def items(self, key: str) -> list[Any]:
        value = self.get(key)
        if value is not None and not isinstance(value, list):
            raise UnusableValue(self.file, key, value, "a list")
        return value or []


@dataclass(frozen=True)
class Settings:
    """A model's settings as one runtime reads them."""

    config: Values
    preprocessor: Values
    processor: Values
    genai: bool
    """Whether OpenVINO GenAI prepares the images, and not a transformers processor."""
    graph_rows: int | None = None
    """Embedding rows per tile that the vision graph puts out, where it is known."""
    reads_pixel_range_from_size: bool = True
    """GenAI does so from 2026.1."""

    @property
    def has_genai_layout(self) -> bool:
        """Whether a pass has fitted the directory to the way in which GenAI lays an image's tiles out."""
        return self.preprocessor.get(GENAI_LAYOUT) is True

    def rows_per_tile(self, stated: int) -> int:
        """GenAI counts the rows that it gets; a transformers processor trusts its settings."""
        return self.graph_rows if self.genai and self.graph_rows else stated
