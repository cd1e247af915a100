"""Where the benchmarks work, and how they print."""

import os
import shutil
import sys
from pathlib import Path

FOLDER = Path(os.environ.get("VLMCONVERT_BENCH", "output/benchmarks")).absolute()
CACHE = FOLDER / "cache"
TOOLS = Path(sys.executable).parent
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def table(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def fresh(name: str) -> Path:
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    return FOLDER / name


def require(**goals: bool) -> None:
    if missed := [name for name, is_met in goals.items() if not is_met]:
        raise SystemExit(f"Missed: {', '.join(missed)}")
