"""The tokens that equal transformers', for each family that GenAI runs, on each path and each kind of prompt."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from benchmarks.setting import FOLDER, require, rewrite
from tests.support.paths import PATHS, equal_tokens, in_the_sources_way
from tests.support.store import (
    OTHER_FAMILIES,
    RARER_REMOTE_CODE,
    ROOT,
    WITH_CHECKPOINT,
    Store,
    build_from,
    everywhere,
    toolchain_of,
)
from vlmconvert.families import Family, family_of
from vlmconvert.kinds import Correction
from vlmconvert.runtime.scenarios import COMPARED, COMPARED_TOKENS

HEADER = "| Family | Paged attention | Without it | As OVMS asks | The NPU's pipeline | optimum-intel |"
LONG_PROMPTS = {"phi3_v": 2048, "minicpmv": 2048}
ROUNDED_OTHERWISE = {("gemma4_unified", "two images")}
"""The page names the cause."""


def not_run(family: Family, path: str) -> str | None:
    if path == "npu" and family.npu_fault:
        return "refused"
    if path == "npu" and not family.genai_on_npu:
        return "unsupported"
    is_refused = family.optimum_fault or Correction.TILE_ORDER in family.corrections
    if path == "optimum" and is_refused:
        return "refused"
    return "not run" if path == "optimum" and family.remote_code and family.encoder else None


def row_of(name: str, store: Store) -> tuple[str, bool]:
    family = family_of(name)
    source = store.checkpoint(name)
    folder = build_from(source, FOLDER / f"paths-{name}", everywhere(name, "fp32"), checks="static").directory
    expected = in_the_sources_way(folder) if family.remote_code else store.conversations(source, toolchain_of(name))
    cells = []
    is_right = True
    for path in PATHS:
        if reason := not_run(family, path):
            cells.append(reason)
            continue
        counts = equal_tokens(folder, path, expected, max_prompt_len=LONG_PROMPTS.get(name) if path == "npu" else None)
        cells.append(" ".join(str(counts.get(scenario.name, "-")) for scenario in COMPARED))
        is_right &= all(count == COMPARED_TOKENS or (name, case) in ROUNDED_OTHERWISE for case, count in counts.items())
    shutil.rmtree(folder)
    line = f"| `{name}`{' (stand-in)' * family.remote_code} | {' | '.join(cells)} |"
    print(line, flush=True)
    return line, is_right


def paths() -> None:
    """Rewrites the table in docs/paths.md."""
    store = Store(ROOT / ".test-store", FOLDER)
    names = sorted(
        name for name in (*WITH_CHECKPOINT, *OTHER_FAMILIES, *RARER_REMOTE_CODE) if family_of(name).genai_since
    )
    with ThreadPoolExecutor(2) as pool:
        rows = list(pool.map(lambda name: row_of(name, store), names))
    rewrite(ROOT / "docs" / "paths.md", "paths", [HEADER, "|---" * 6 + "|", *(line for line, _ in rows)])
    require(equal_tokens=all(is_right for _, is_right in rows))
