"""The cells of one record, which a reader takes one by one."""

from collections.abc import Callable
from typing import Any

from vlmconvert.samples.columns import key_of
from vlmconvert.samples.records import Record


class Cells:
    """By the keys of their columns."""

    def __init__(self, record: Record) -> None:
        self.place = record.place
        self.is_typed = record.is_typed
        self.names = {key_of(name): str(name) for name, cell in record.cells.items() if cell is not None}
        self.left = {key_of(name): cell for name, cell in record.cells.items() if cell is not None}

    def keys_like(self, matches: Callable[[str], object]) -> list[str]:
        return list(filter(matches, self.left))

    def take(self, *keys: str) -> Any:
        """The first that is there."""
        return next((self.left.pop(key) for key in keys if key in self.left), None)

    def take_text(self, *keys: str) -> str:
        cell = self.take(*keys)
        return "" if cell is None else str(cell).strip()
