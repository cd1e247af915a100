"""Time and memory to publish a 2B model to the tests' loopback Hub."""

import json

import vlmconvert
from benchmarks.converting import INT4, checkpoint
from benchmarks.measuring import measure
from benchmarks.setting import CACHE, FOLDER, TOOLS, fresh, row, size_of, table
from tests.support.hub import WRITE_TOKEN, serve
from vlmconvert.core.wording import byte_size

MOST_MEMORY = 500e6


def publish() -> None:
    recipe = {"source": {"model": str(checkpoint("qwen2-vl-2b", 0))}, "submodels": {"language": INT4}}
    (path := FOLDER / "recipe.json").write_text(json.dumps(recipe))
    folder = vlmconvert.build(path, fresh("2b-published")).directory
    table(f"Publishing {byte_size(size_of(folder))} at Qwen2-VL-2B's dimensions", "", "Wall", "CPU", "Peak memory")
    with serve(fresh("hub"), {}) as hub:
        hub.part_size = 100 << 20
        for name in ("to a new repository", "again, unchanged"):
            command = [TOOLS / "vlmconvert", "publish", folder, "me/2b"]
            cost = measure(command, FOLDER, VLMCONVERT_CACHE=CACHE, **hub.env | {"HF_TOKEN": WRITE_TOKEN})
            row(name, f"{cost.wall:.1f} s", f"{cost.cpu:.1f} s", byte_size(cost.memory))
            if cost.memory > MOST_MEMORY:
                raise SystemExit(f"Publishing took more than {byte_size(MOST_MEMORY)}.")
    fresh("hub"), fresh("2b-published")
