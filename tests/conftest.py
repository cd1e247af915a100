import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.store import Store

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["VLMCONVERT_DEVICES"] = "cpu"  # the same results with a GPU or an NPU; test_devices.py has a test for those

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def store(tmp_path_factory):
    """Shared by pytest's workers. VLMCONVERT_TEST_STORE keeps it between runs."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    root = Path(os.environ.get("VLMCONVERT_TEST_STORE") or shared / "store")
    os.environ["VLMCONVERT_CACHE"] = str(root / "cache")
    os.environ["HF_MODULES_CACHE"] = str(root / "modules")
    return Store(root)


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
