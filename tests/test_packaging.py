import shutil
import subprocess
import sys
import zipfile

from tests.support.store import ROOT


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
