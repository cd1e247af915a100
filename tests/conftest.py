import compileall
import contextlib
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.store import QUICK_FAMILIES, ROOT, Store
from vlmconvert.core.cache import Part, cache_root

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["VLMCONVERT_DEVICES"] = "cpu"  # the same results with a GPU or an NPU; test_devices.py has a test for those
os.environ["OMP_NUM_THREADS"] = "1"  # torch's idle threads spin, which beside another test takes four times as long

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    """Under PYTHONDONTWRITEBYTECODE, each of many worker processes would compile the package again."""
    for folder in ("src", "convert", "validators"):
        compileall.compile_dir(ROOT / folder, quiet=1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each further family costs a checkpoint, an export and a build, so `make test` takes only a few."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        family = getattr(parameters.get("case"), "family", parameters.get("family"))
        if isinstance(family, str) and family not in QUICK_FAMILIES and "store" in item.function.__code__.co_varnames:
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def store(tmp_path_factory):
    """Shared by pytest's workers, and kept between runs. The cache is new in each run, but for its toolchains."""
    root = Path(os.environ.get("VLMCONVERT_TEST_STORE") or ROOT / ".test-store")
    base = tmp_path_factory.getbasetemp()
    this_run = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["VLMCONVERT_CACHE"] = str(this_run / "cache")
    os.environ["HF_MODULES_CACHE"] = str(this_run / "modules")
    kept = root / "toolchains"
    kept.mkdir(parents=True, exist_ok=True)
    cache_root().mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(OSError):  # the other worker has made the link, or this system allows none
        (cache_root() / Part.TOOLCHAINS).symlink_to(kept, target_is_directory=True)
    return Store(root, this_run / "builds")


@pytest.fixture
def copy_of(tmp_path):
    """A copy of a stored folder that a test may change."""
    return lambda folder, name="model": Path(shutil.copytree(folder, tmp_path / name))


@pytest.fixture
def recipe(tmp_path):
    def write(model, text=""):
        path = tmp_path / "recipe.yaml"
        path.write_text(f"source:\n  model: '{model}'\n{text}", encoding="utf-8")
        return path

    return write
