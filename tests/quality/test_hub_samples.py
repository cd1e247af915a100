"""Samples from a data set on a loopback Hub."""

import json
import os
import subprocess
import sys

import pyarrow.parquet
import pytest

from tests.support.hub import serve
from vlmconvert.core.images import as_png, shape_image

PNG = as_png(shape_image("red", "circle", (40, 30)))
READ = """
import json, sys
from vlmconvert.core.hub import open_dataset
from vlmconvert.samples import hub_dataset
from vlmconvert.samples.tables import Reading
limit, hub_dataset._BYTES_TO_DRAW_FROM = json.loads(sys.argv[1])
notes = []
samples = hub_dataset.read_dataset(open_dataset("owner/set"), Reading(limit=limit), notes.append)
print(json.dumps([[sample.name for sample in samples], notes]))
"""


@pytest.fixture
def files(tmp_path):
    (tmp_path / "set").mkdir()
    return tmp_path / "set"


def read(files, limit, most_bytes=1 << 28):
    """The samples' names, and the notes."""
    with serve(files.parent / "home", {"owner/set": files}) as hub:
        command = [sys.executable, "-P", "-c", READ, json.dumps([limit, most_bytes])]
        return json.loads(subprocess.check_output(command, env=os.environ | hub.env))


@pytest.mark.parametrize(("table", "limit"), [("train.parquet", 3), ("train.jsonl", 3), ("train.parquet", None)])
def test_further_rows_replace_unusable_ones(files, table, limit):
    (files / "good.png").write_bytes(PNG)
    (files / "cut.png").write_bytes(PNG[:60])
    if table == "train.parquet":
        rows = [{"image": {"bytes": data, "path": "absent.png"}} for data in (PNG[:60], PNG, None, PNG, PNG)]
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), files / table)
    else:
        rows = [{"image": f"{name}.png"} for name in ("cut", "good", "absent", "good", "good")]
        (files / table).write_text("\n".join(map(json.dumps, rows)))

    names, notes = read(files, limit)

    damaged, absent = sorted(notes)
    assert damaged.startswith(f"{table}:1 is left out: The image")
    assert absent.startswith(f"{table}:3 is left out: owner/set has no image 'absent.png'.")
    assert names == [f"{table}:{number}" for number in (2, 4, 5)]


def write_shards(files, count, rows):
    for shard in range(count):
        (files / f"val-{shard:02}.jsonl").write_text(f'{{"prompt": "{"x" * 2000}"}}\n' * rows)
    (files / "train.jsonl").write_text('{"prompt": "learnt"}\n' * 5000)


def test_a_seeded_sample_comes_from_all_of_the_held_out_split(files):
    write_shards(files, 2, 500)

    names, notes = read(files, 20)

    assert ({name.split(":")[0] for name in names}, notes) == ({"val-00.jsonl", "val-01.jsonl"}, [])
    assert (len(names), max(int(name.split(":")[1]) for name in names) > 400) == (20, True)
    assert read(files, 20)[0] == names


def test_of_a_large_data_set_only_the_starts_of_some_files_are_read_and_a_note_says_so(files):
    write_shards(files, 12, 50)

    names, notes = read(files, 16, most_bytes=1000)

    assert (len(names), len({name.split(":")[0] for name in names})) == (16, 8)
    assert notes == ["owner/set is large, so the samples are drawn from 16 rows of it."]
