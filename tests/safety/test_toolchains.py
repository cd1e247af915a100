"""Toolchains are installed from a folder of wheels that these tests write, so no index is involved."""

import os
import subprocess
import sys
import sysconfig
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from vlmconvert import VlmconvertError
from vlmconvert.core.cache import cache_root
from vlmconvert.core.toolchains import Toolchain, choose_toolchain, provide
from vlmconvert.families import family_of

SAMPLE = Toolchain("0", ("vlmconvert-sample==1.0",))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    (wheels := tmp_path / "wheels").mkdir()
    with zipfile.ZipFile(wheels / "vlmconvert_sample-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("sample.py", "a = 1")
        wheel.writestr(
            "vlmconvert_sample-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: vlmconvert-sample\nVersion: 1.0\n"
        )
        wheel.writestr(
            "vlmconvert_sample-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("vlmconvert_sample-1.0.dist-info/RECORD", "sample.py,,5\n")
    for name, value in {"VLMCONVERT_CACHE": tmp_path / "cache", "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": wheels}.items():
        monkeypatch.setenv(name, str(value))
    return cache_root() / "toolchains"


def folders(cache):
    return [path.name for path in cache.iterdir() if path.is_dir()]


@pytest.mark.parametrize(
    ("family", "override", "pins"),
    [
        ("qwen2_5_vl", None, ()),
        ("qwen2_5_vl", "4.57.1", ("transformers==4.57.1",)),
        ("phi3_v", None, ("tokenizers==0.21.4", "transformers==4.53.3")),
    ],
)
def test_only_what_differs_is_fetched(family, override, pins):
    assert choose_toolchain(family_of(family), override).pins == pins


def test_concurrent_installs_give_one_whole_toolchain_and_announce_it(cache):
    steps = []

    with ThreadPoolExecutor(3) as pool:
        (folder,) = set(pool.map(lambda _: provide(SAMPLE, steps.append), range(3)))

    assert (folder / "sample.py").exists()
    assert folders(cache) == [folder.name]
    assert "vlmconvert-sample==1.0" in steps[0].stage


def test_an_interrupted_install_is_not_taken_for_a_whole_one(cache):
    (cache / f"{SAMPLE.folder_name}.partial123" / "packages").mkdir(parents=True)

    assert (provide(SAMPLE) / "sample.py").exists()
    assert folders(cache) == [SAMPLE.folder_name]


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["**/*", "sample.py", "*/RECORD", "the text of sample.py"])
def test_a_toolchain_that_lost_files_is_installed_again(cache, lost):
    folder = provide(SAMPLE)
    steps = []
    provide(SAMPLE, steps.append)
    assert steps == []
    (folder / "sample.py").write_text("" if lost.startswith("the text") else "a = 2")
    for path in filter(Path.is_file, list(folder.glob(lost))):
        path.unlink()

    assert (provide(SAMPLE) / "sample.py").read_text() == "a = 1"
    assert folders(cache) == [folder.name]


def test_every_file_is_on_the_disk_before_the_toolchain_appears(cache, monkeypatch):
    flushed = set()

    def note(handle):
        assert not (cache / SAMPLE.folder_name).exists()
        flushed.add(os.fstat(handle).st_ino)

    monkeypatch.setattr(os, "fsync", note)

    folder = provide(SAMPLE)

    assert flushed == {path.stat().st_ino for path in folder.rglob("*") if path.is_file()}


def test_offline_says_exactly_what_to_fetch(cache):
    with pytest.raises(VlmconvertError) as error:
        provide(choose_toolchain(family_of("phi3_v")))

    assert "pip download --no-deps --dest wheels tokenizers==0.21.4 transformers==4.53.3" in error.value.fix
    assert folders(cache) == []


@pytest.mark.skipif(sys.platform == "win32", reason="builds an environment out of symbolic links")
def test_an_environment_without_pip(cache, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    (packages,) = (tmp_path / "bare").glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if entry.name != "pip" and not entry.name.startswith("pip-"):
            (packages / entry.name).symlink_to(entry)
    code = (
        "import importlib.util; assert not importlib.util.find_spec('pip')\n"
        f"from vlmconvert.core.toolchains import *; provide({SAMPLE!r})"
    )

    subprocess.run(
        [tmp_path / "bare" / "bin" / "python", "-c", code], check=True, env={**os.environ, "PATH": ""}, cwd=tmp_path
    )

    assert (cache / SAMPLE.folder_name / "sample.py").exists()
