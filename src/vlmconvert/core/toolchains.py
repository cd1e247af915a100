"""Give a worker the transformers that its family needs, without touching the user's environment.

Only the packages that differ from the installed ones go into the cache. torch is always the installed one.
"""

import csv
import hashlib
import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from vlmconvert.core.cache import Part
from vlmconvert.core.cache_entries import whole_entry
from vlmconvert.core.disk_errors import disk_is_full
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.flushing import flush_folder
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.core.wording import shortened, without_secrets
from vlmconvert.core.worker_failure import Shortage, shortage_of
from vlmconvert.families import Family

_HUB_1 = ("huggingface-hub==1.21.0", "httpx==0.29.0", "httpcore==1.0.9", "h11==0.16.0", "anyio==4.16.0")
_TYPER = ("typer==0.25.1", "typer-slim==0.24.0", "shellingham==1.5.4", "annotated-doc==0.0.7")
_HUB_2 = ("huggingface-hub==2.8.0", "httpx2==2.18.4", "httpcore2==2.18.4", "h11==0.16.0", "anyio==4.17.0")
_WITH_HUB_2 = ("truststore==0.10.5", "typer==0.31.1", "shellingham==1.5.4", "annotated-doc==0.0.7")
# What each range of transformers releases imports with, newest first.
_COMPANIONS = (
    (Version("5.27"), ("tokenizers==0.23.3", *_HUB_2, *_WITH_HUB_2)),
    (Version("5.0"), ("tokenizers==0.22.2", *_HUB_1, *_TYPER)),
    (Version("4.56"), ("tokenizers==0.22.2", "huggingface-hub==0.36.2")),
    (Version("0"), ("tokenizers==0.21.4", "huggingface-hub==0.36.2")),
)
_PEFT = ("accelerate==1.16.0", "peft==0.22.0")
# The last patch of each release that can still be asked for.
_OPENVINO = {
    (2025, 4): "2025.4.1",
    (2026, 0): "2026.0.0",
    (2026, 1): "2026.1.0",
    (2026, 2): "2026.2.1",
    (2026, 3): "2026.3.1",
}
OLDEST_OPENVINO = min(_OPENVINO)


@dataclass(frozen=True)
class Toolchain:
    transformers: str
    pins: tuple[str, ...]
    """What has to shadow or add to the installed packages; empty when they fit."""

    @property
    def folder_name(self) -> str:
        identity = " ".join([sys.implementation.cache_tag, sysconfig.get_platform(), *self.pins])
        return f"transformers-{self.transformers}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


def installed_version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def choose_toolchain(family: Family, transformers: str | None = None, packages: Iterable[str] = ()) -> Toolchain:
    installed = installed_version("transformers")
    if transformers is None:
        transformers = installed if installed and family.transformers.allows(installed) else family.transformers.pin
    exact: list[str] = []
    if installed is None or Version(transformers) != Version(installed):
        companions = next(pins for lowest, pins in _COMPANIONS if Version(transformers) >= lowest)
        exact = [f"transformers=={transformers}", *companions]
    # Remote code is content with whichever version of its helpers the user has.
    absent = [pin for pin in family.packages if installed_version(pin.partition("==")[0]) is None]
    wanted = dict(pin.split("==") for pin in (*absent, *exact, *packages))
    pins = sorted(f"{name}=={version}" for name, version in wanted.items() if installed_version(name) != version)
    return Toolchain(transformers, tuple(pins))


def with_peft(toolchain: Toolchain) -> Toolchain:
    """Always this release, since an older one passes over the settings that it does not know."""
    named = {pin.partition("==")[0] for pin in _PEFT}
    others = [pin for pin in toolchain.pins if pin.partition("==")[0] not in named]
    return replace(toolchain, pins=tuple(sorted((*others, *_PEFT))))


def installed_toolchain() -> Toolchain:
    return Toolchain(installed_version("transformers") or "", ())


def with_openvino(toolchain: Toolchain, release: tuple[int, int] | None) -> Toolchain:
    """For a tokenizer IR that an older runtime loads, it has to be written by that release."""
    if release not in _OPENVINO or release is None:
        return toolchain
    pins = (f"openvino=={_OPENVINO[release]}", f"openvino-tokenizers=={_OPENVINO[release]}.0")
    return replace(toolchain, pins=tuple(sorted((*toolchain.pins, *pins))))


def provide(toolchain: Toolchain, progress: Progress = silent) -> Path | None:
    """The folder to put first on a worker's import path, installed now if need be."""
    if not toolchain.pins:
        return None

    def make(folder: Path) -> None:
        progress(Step(f"Installing {', '.join(toolchain.pins)} into the cache; your environment is not changed"))
        install(toolchain.pins, folder)
        flush_folder(folder)  # `has_packages` cannot judge every file, such as compiled modules

    return whole_entry(Part.TOOLCHAINS, toolchain.folder_name, lambda at: has_packages(at, toolchain.pins), make)


def has_packages(folder: Path, pins: tuple[str, ...]) -> bool:
    """Whether each package has the files that it was installed with. Without them, Python imports the user's own."""
    sizes: dict[str, set[str]] = {}  # two packages may ship the same file
    try:
        records = {canonicalize_name(info.name.partition("-")[0]): info for info in folder.glob("*.dist-info")}
        for pin in pins:
            record = records[canonicalize_name(pin.partition("==")[0])] / "RECORD"
            rows = [row for row in csv.reader(record.read_text("utf-8").splitlines()) if row]
            if not rows:
                return False
            for name, _, size in rows:
                # Scripts are listed at a place that --target does not use, and Python compiles what it lacks.
                if not name.startswith("..") and not name.endswith(".pyc"):
                    sizes.setdefault(name, set()).add(size)
        return all(known & {str((folder / name).stat().st_size), ""} for name, known in sizes.items())
    except (OSError, KeyError, ValueError, csv.Error):
        return False


def _installer() -> list[str]:
    """pip if the environment has it, else uv, else the pip that Python carries for making environments."""
    pip_options = ["install", "--no-input", "--no-user", "--disable-pip-version-check", "--retries", "1"]
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip", *pip_options]
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", sys.executable]
    wheel_folders = [Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")]
    wheel_folders += map(Path, filter(None, [sysconfig.get_config_var("WHEEL_PKG_DIR")]))
    for folder in wheel_folders:
        for wheel in folder.glob("pip-*.whl"):
            return [sys.executable, "-P", str(wheel / "pip"), *pip_options]
    raise VlmconvertError(
        "This model needs packages that are not installed, and neither pip nor uv is available to fetch them.",
        "Install pip in this environment, or put uv on the PATH.",
    )


def install(pins: tuple[str, ...], target: Path, windows_python: str | None = None) -> None:
    """With `windows_python`, take the wheels for that release of Python on Windows."""
    installer = _installer()
    command = [*installer, "--no-deps", "--only-binary", ":all:", "--target", str(target), *pins]
    if windows_python:
        is_uv = installer[0] != sys.executable
        command += ["--python-platform", "windows"] if is_uv else ["--platform", "win_amd64", "--no-compile"]
        command += ["--python-version", windows_python]
    # A constraint on the user's environment has no bearing on a folder outside it.
    environment = {**os.environ, "PIP_CONSTRAINT": os.devnull, "PIP_REQUIRE_VIRTUALENV": "0"}
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace", env=environment
    )
    if done.returncode and shortage_of(done.stderr) is Shortage.DISK:
        raise disk_is_full(target)
    if done.returncode:
        last_line = without_secrets(done.stderr.strip().rpartition("\n")[2])
        raise VlmconvertError(
            f"The packages that this model needs could not be installed: {shortened(last_line, 300)}",
            "If this machine is offline, run this on a connected one with the same platform and Python: "
            f"`pip download --no-deps --dest wheels {' '.join(pins)}`. Copy the folder here and build again with "
            "PIP_NO_INDEX=1 and PIP_FIND_LINKS set to it (for uv: UV_OFFLINE=1 and UV_FIND_LINKS).",
        )


_LIBRARIES = (
    *("vlmconvert", "openvino", "openvino-tokenizers", "openvino-genai", "nncf"),
    *("optimum-intel", "torch", "transformers", "tokenizers"),
)


def library_versions(pins: tuple[str, ...] = ()) -> dict[str, str]:
    installed = {name: version for name in _LIBRARIES if (version := installed_version(name))}
    return installed | dict(pin.split("==") for pin in pins)
