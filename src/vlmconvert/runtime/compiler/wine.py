"""A Windows Python with OpenVINO in the cache, for Wine. Only OpenVINO's Windows wheel holds the NPU compiler."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from vlmconvert.core.cache import Part
from vlmconvert.core.cache_entries import whole_entry
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.flushing import flush_folder
from vlmconvert.core.progress import Progress, Step
from vlmconvert.core.toolchains import (
    has_packages,
    install,
    installed_toolchain,
    installed_version,
    provide,
)
from vlmconvert.core.wording import shortened
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.core.workers import run_worker
from vlmconvert.runtime.compiler.windows_python_job import PYTHON, install_python

RATTLER = replace(installed_toolchain(), pins=("py-rattler==0.30.0",))
_NUMPY = "numpy==1.26.4"  # later ones call functions that Wine 8 lacks
_PACKAGES = "python/Lib/site-packages"
_START_SECONDS = 600


def find_wine() -> str | None:
    if sys.platform != "linux" or platform.machine() != "x86_64":
        return None
    return shutil.which("wine") or shutil.which("wine64")


def environment(folder: Path) -> dict[str, str]:
    """Without a display, Wine opens no window. The overrides keep it from offering downloads and from editing menus."""
    inherited = {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "WAYLAND_DISPLAY")}
    return inherited | {
        "WINEPREFIX": str(folder / "prefix"),
        "WINEARCH": "win64",
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=",
        "LC_ALL": "C.UTF-8",
    }


def python_command(wine: str, folder: Path) -> list[str]:
    return [wine, str(folder / "python" / "python.exe"), "-I"]


def _pins() -> tuple[str, ...]:
    return (f"openvino=={installed_version('openvino')}", _NUMPY)


def folder_name() -> str:
    return f"npu-compiler-{hashlib.sha256(repr((PYTHON, _pins())).encode()).hexdigest()[:12]}"


def is_whole(folder: Path) -> bool:
    parts = ("python/python.exe", "python/Lib/os.py", "prefix/drive_c/windows/system32/kernel32.dll")
    return all((folder / part).is_file() for part in parts) and has_packages(folder / _PACKAGES, _pins())


def provide_windows_python(wine: str, progress: Progress) -> Path:
    announcement = Step(
        f"Installing the NPU compiler into the cache: OpenVINO {installed_version('openvino')} and Python {PYTHON} for "
        "Windows, to run under Wine. It takes 1.2 GB, and your environment is not changed"
    )

    def make(folder: Path) -> None:
        progress(announcement)
        _set_up(wine, folder)
        flush_folder(folder)

    return whole_entry(Part.TOOLCHAINS, folder_name(), is_whole, make)


def _set_up(wine: str, folder: Path) -> None:
    try:
        run_worker(install_python, folder / "python", packages=provide(RATTLER), silence_limit=1800)
    except WorkerFailure as failure:
        raise VlmconvertError(
            f"Fetching a Windows Python from conda-forge {shortened(failure, 300)}.",
            "Check the connection. If this machine is offline, copy the cache's toolchains folder from another.",
        ) from failure
    install(_pins(), folder / _PACKAGES, windows_python=PYTHON)
    _run([wine, "winecfg", "-v", "win10"], folder)
    _run([*python_command(wine, folder), "-c", "import openvino"], folder)


def _run(command: list[str], folder: Path) -> None:
    """Python under Wine needs pipes for all three streams."""
    fix = "The NPU compiler needs a 64-bit Wine 8 or later. Check that `wine cmd /c ver` works."
    try:
        done = subprocess.run(
            command, input="", capture_output=True, errors="replace", env=environment(folder), timeout=_START_SECONDS
        )
    except (subprocess.TimeoutExpired, OSError) as error:
        raise VlmconvertError(f"Wine did not start: {shortened(error, 300)}.", fix) from error
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise VlmconvertError(f"Wine ended with status {done.returncode}: {shortened(last_line, 300)}", fix)
