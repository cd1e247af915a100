"""Each cache notices all that decides its result."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import vlmconvert
from tests.support.files import overwrite, replace_text
from tests.support.store import ROOT
from vlmconvert.convert.collection.freshness import inputs_of
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.convert.source.onnx_submodel import onnx_files
from vlmconvert.core import cache_entries
from vlmconvert.core.cache import cache_root
from vlmconvert.core.images import shape_image
from vlmconvert.core.paths import READ_WHOLE_UP_TO, stamp_of
from vlmconvert.evaluation.agreement_job import is_stored, stored_file
from vlmconvert.samples.sample import Sample


def weights(path, size, mark=b"a"):
    with path.open("wb") as file:
        file.truncate(size)
    overwrite(path, 5000, mark)
    os.utime(path, (0, 0))
    return path


@pytest.mark.parametrize("size", [1 << 20, READ_WHOLE_UP_TO + 1], ids=["small", "large"])
@pytest.mark.parametrize("way", ["replaced", "overwritten"])
def test_other_weights_of_the_same_size_and_time_get_another_stamp(tmp_path, size, way):
    if sys.platform == "win32" and way == "overwritten" and size > READ_WHOLE_UP_TO:
        pytest.skip("Windows keeps no time of change")
    path = weights(tmp_path / "weights", size)
    before = stamp_of(path)
    assert stamp_of(path) == before

    if way == "replaced":
        weights(tmp_path / "new", size, b"b").replace(path)
    else:
        weights(path, size, b"b")

    assert stamp_of(path) != before


def test_a_hard_link_leaves_the_stamp_of_a_small_file_alone(tmp_path):
    path = weights(tmp_path / "weights", 1 << 20)
    before = stamp_of(path)

    (tmp_path / "link").hardlink_to(path)

    assert stamp_of(path) == before


KEYS = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
from vlmconvert.convert.layerwise.stage import FIT_JOBS
from vlmconvert.convert.export.weightless_job import trace_weightless
from vlmconvert.core.cache_keys import cache_key
print(cache_key("fit", FIT_JOBS), cache_key("graphs", [trace_weightless]))
"""


def keys_of(folder):
    """Without the finder of an editable install, which would lead back to the real folders."""
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.check_output([sys.executable, "-c", KEYS], env=environment, text=True).split()


def test_a_key_changes_with_the_code_that_fills_its_entry_and_with_no_other(tmp_path):
    package = Path(shutil.copytree(ROOT / "src" / "vlmconvert", tmp_path / "vlmconvert"))

    def changes(*edits):
        before = keys_of(tmp_path)
        for file, old, new in edits:
            replace_text(package / file, old, new)
        return [key.partition("-")[0] for key in keys_of(tmp_path) if key not in before]

    assert changes(("convert/layerwise/rounding.py", "import torch", "import torch, os")) == ["fit"]
    assert changes(("convert/export/fingerprints.py", "_MARKS = 32", "_MARKS = 16")) == ["graphs"]
    assert changes(("families/llava.py", '"llava",', '"llava", ')) == ["fit", "graphs"]
    assert not changes(
        ("convert/layerwise/rounding.py", "import torch", "# Why.\nimport torch"),
        ("convert/weights/merge_job.py", "holds NaN or infinity", "is not finite"),
        ("convert/weights/merge_job.py", "The adapter is damaged", "It is broken"),
        ("convert/weights/merge_job.py", "Merging the adapter", "Merging"),
        ("convert/weights/merge_job.py", "Apply an adapter's changes", "Add an adapter"),
        ("convert/plan/planner.py", "has no effect on a folder", "is ignored"),
        ("runtime/known_errors/npu.py", "the NPU", "an NPU"),
        ("validators/engine.py", "import ", "import  "),
    )


@pytest.mark.parametrize("lost", ["*", "a.xml", "entry.json"])
def test_an_emptied_entry_is_a_miss_and_is_stored_again(tmp_path, monkeypatch, lost):
    monkeypatch.setenv("VLMCONVERT_CACHE", str(tmp_path / "cache"))
    files = [weights(tmp_path / name, 10) for name in ("a.xml", "a.bin")]

    def store_and_damage():
        cache_entries.store("key", "label", files)
        for path in (cache_root() / "whole" / "key").glob(lost):
            path.unlink()

    store_and_damage()
    assert not cache_entries.restore("key", tmp_path / "out")
    store_and_damage()
    cache_entries.store("key", "label", files)
    assert cache_entries.restore("key", tmp_path / "out")
    assert (tmp_path / "out" / "a.xml").read_bytes() == files[0].read_bytes()


@pytest.mark.parametrize(
    ("arrays", "counts"), [({"tokens": [1]}, True), ({"left_out": "it failed"}, False), ({}, False)]
)
def test_a_sample_that_was_left_out_is_tried_again(tmp_path, arrays, counts):
    sample = Sample("text", "Why?")
    np.savez(stored_file(tmp_path, sample), **arrays)

    assert is_stored(tmp_path, sample) == counts


def test_an_image_that_changes_is_not_read_under_its_old_identity(tmp_path):
    shape_image("red", "circle", (32, 32)).save(tmp_path / "a.png")
    sample = Sample("a", "What?", (tmp_path / "a.png",))
    assert len(sample.open_images()) == 1
    shape_image("blue", "circle", (32, 32)).save(tmp_path / "a.png")

    with pytest.raises(vlmconvert.VlmconvertError, match="changed while it was in use"):
        sample.open_images()


def test_a_probe_that_becomes_a_calibration_sample_makes_an_output_stale(store, recipe, tmp_path):
    text = "submodels: {language: {weights: int4, awq: true}}\nquality: {probes: p.csv}\ncalibration: {data: c.csv}"
    path = recipe(store.checkpoint("llava"), text)

    def inputs(probes, calibration):
        (tmp_path / "p.csv").write_text("\n".join(["prompt", *probes]))
        (tmp_path / "c.csv").write_text("\n".join(["prompt", *calibration]))
        return inputs_of(make_plan(load_recipe(path)))

    assert inputs("ab", "c") == inputs("ab", "c") != inputs("a", "bc")


def test_the_data_file_of_an_onnx_constant_counts_as_an_input(tmp_path):
    value = numpy_helper.from_array(np.ones(1024, np.float32), "table")
    output = helper.make_tensor_value_info("out", onnx.TensorProto.FLOAT, [1024])
    graph = helper.make_graph([helper.make_node("Constant", [], ["out"], value=value)], "graph", [], [output])
    path = tmp_path / "model.onnx"
    onnx.save(helper.make_model(graph), path, save_as_external_data=True, location="data", convert_attribute=True)

    assert onnx_files(path) == [path, tmp_path / "data"]
