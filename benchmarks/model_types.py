"""Each VLM type of transformers in the generic form: its equal tokens on each of GenAI's paths, or why it has none."""

import json
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import vlmconvert
from benchmarks.setting import fresh, require, rewrite
from tests.generic import stored
from tests.generic.types import FAIL_THEIR_PROOF, SET_ASIDE, TYPES
from tests.support.paths import ALL_EQUAL, equal_tokens
from tests.support.store import ROOT, Store, python
from vlmconvert.families import family_of
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import model_for

HEADER = "| `model_type` | Images | Paged attention | Without it | As OVMS asks | The NPU's pipeline |"
FEWEST_DIFFERENT_ANSWERS = 3
"""Of four. With fewer, a checkpoint is all but blind, and equal tokens would prove little."""


def row_of(name: str, store: Store) -> tuple[str, bool] | None:
    """None if the build refuses it."""
    try:
        folder = stored.built(store, name)
    except vlmconvert.VlmconvertError as error:
        print(f"{name}: {error.message}", flush=True)
        return None
    expected = stored.expected(store, name)
    counts = [equal_tokens(folder, path, expected) for path in ("paged", "sdpa", "ovms", "npu")]
    cells = ["all" if each == ALL_EQUAL else " ".join(map(str, each.values())) for each in counts]
    carried = model_for(open_directory(folder)).family.carried
    images = carried.kind + ", three axes" * carried.has_three_axes
    line = f"| `{name}`{' (set aside)' * (name in SET_ASIDE)} | {images} | {' | '.join(cells)} |"
    print(line, flush=True)
    sees = len({tuple(answer["tokens"]) for answer in expected.values()}) >= FEWEST_DIFFERENT_ANSWERS
    return line, sees and all(each == ALL_EQUAL for each in counts[:3])  # the NPU's cache has 16 bits


def others() -> list[str]:
    by_reason = defaultdict(list)
    for name, verdict in json.loads(python(stored.TOOLCHAIN, "-m", "benchmarks.obstacles")).items():
        if name in FAIL_THEIR_PROOF:
            by_reason[f"Refused by its proof: {FAIL_THEIR_PROOF[name]}"].append(f"`{name}` (set aside)")
        elif name not in TYPES and not family_of(name).known:
            reason = re.sub("of the kind .*, whose", "of another kind, such as linear attention, whose", verdict)
            by_reason[reason].append(f"`{name}`")
    rows = (f"| {', '.join(names)} | {reason} |" for reason, names in sorted(by_reason.items()))
    return ["| `model_type` | Why it has no row |", "|---|---|", *rows]


def types() -> None:
    """Rewrites the tables in docs/generic.md."""
    store = Store(ROOT / ".test-store", fresh("types"))
    names = sorted(TYPES)
    with ThreadPoolExecutor(2) as pool:
        rows = dict(zip(names, pool.map(lambda name: row_of(name, store), names), strict=True))
    lines = [row[0] for row in rows.values() if row]
    rewrite(ROOT / "docs" / "generic.md", "types", [HEADER, "|---" * 6 + "|", *lines, "", *others()])
    require(
        refusals={name for name, row in rows.items() if row is None} == FAIL_THEIR_PROOF.keys(),
        equal_tokens=all(row[1] for row in rows.values() if row),
    )
