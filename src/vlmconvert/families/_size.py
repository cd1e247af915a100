"""A width and a height."""

from typing import NamedTuple


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


def grids_of(fewest: int, most_tiles: int) -> list[Size]:
    """In the order in which the processors try them."""
    counts = range(fewest, most_tiles + 1)
    return [Size(across, count // across) for count in counts for across in range(1, count + 1) if not count % across]
