import ast
import importlib.metadata
import shutil
import subprocess
import sys
import tomllib
import zipfile

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.sources import source_trees
from tests.support.store import ROOT
from vlmconvert.core.toolchains import installed_toolchain, with_peft
from vlmconvert.runtime.compiler.wine import RATTLER


def test_a_wheel_has_every_file_under_the_one_name_even_from_a_clone_without_links(tmp_path):
    folders = {
        "src/vlmconvert": "vlmconvert",
        **{name: f"vlmconvert/{name}" for name in ("convert", "validators", "recipes")},
    }
    expected = set()
    for folder, package in folders.items():
        skip = shutil.ignore_patterns(
            "__pycache__", *(("convert", "validators", "recipes") if package == "vlmconvert" else ())
        )
        copy = shutil.copytree(ROOT / folder, tmp_path / "clone" / folder, ignore=skip)
        expected |= {f"{package}/{path.relative_to(copy).as_posix()}" for path in copy.rglob("*") if path.is_file()}
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, tmp_path / "clone")

    command = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--wheel-dir",
        tmp_path,
    ]
    subprocess.run([*command, tmp_path / "clone"], check=True)

    (wheel,) = tmp_path.glob("*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


def test_every_package_that_we_import_is_declared_or_fetched():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    requirements = [
        *project["dependencies"],
        *extras["dask"],
        *extras["parquet"],
        *with_peft(installed_toolchain()).pins,
        *RATTLER.pins,
    ]
    declared = {canonicalize_name(Requirement(text).name) for text in requirements}
    distributions = importlib.metadata.packages_distributions() | {"rattler": ["py-rattler"]}

    imported = set()
    for _, tree in source_trees():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])

    foreign = imported - sys.stdlib_module_names - {"vlmconvert"}
    assert {"torch", "tokenizers", "google"} <= foreign
    assert [
        name for name in foreign if declared.isdisjoint(map(canonicalize_name, distributions.get(name, [name])))
    ] == []
