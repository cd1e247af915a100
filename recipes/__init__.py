"""The shipped recipes and their schema."""

from pathlib import Path

SHIPPED = Path(__file__).parent


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
