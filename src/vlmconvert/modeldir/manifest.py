"""`vlmconvert.json`: what a directory was built from, what it holds and which checks ran."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from vlmconvert.core.hashes import FileRecord, record_file
from vlmconvert.core.paths import stays_inside
from vlmconvert.core.textfiles import read_json_object, write_json
from vlmconvert.modeldir.files import MANIFEST

FORMAT_VERSION = 1
MAX_BYTES = 8 << 20
_SECTIONS = ("recipe", "source", "versions", "files", "checks")


@dataclass(frozen=True)
class Manifest:
    """Holds no token, no local path and no date, so the same build writes the same manifest."""

    recipe: dict[str, Any]
    source: dict[str, Any]
    versions: dict[str, str]
    files: dict[str, FileRecord]
    checks: dict[str, Any] = field(default_factory=dict)
    passes: tuple[str, ...] = ()
    """Those that the build or `fix` ran."""
    changed: tuple[str, ...] = ()
    """The files that are no longer what the recipe built."""
    built_for: dict[str, str] = field(default_factory=dict)
    """The `device` and `runtime` of the build, once the recipe names others."""
    adopted: dict[str, str] = field(default_factory=dict)
    """The user's own or edited files that `fix` took in, each with the SHA-256 that it had then."""
    has_checksum: bool = True
    """Earlier releases wrote none. Like `is_edited`, it describes the file that was read, and is not written."""
    is_edited: bool = False

    @property
    def local_keys(self) -> list[str]:
        """The keys that the recipe lacks because they were local paths."""
        return list(_names(self.source.get("local")))

    def check_entries(self, kind: str) -> list[dict[str, Any]]:
        """The `findings`, `skipped` or `runs`, of a file that anyone may have edited."""
        found = self.checks.get(kind)
        return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []

    @property
    def devices_run_on(self) -> set[str]:
        """The devices that really computed. Earlier releases wrote only `device`, which then is the plugin's name."""
        return {str(run.get("hardware") or run.get("device")).lower() for run in self.check_entries("runs")}

    @property
    def is_binding(self) -> bool:
        """Whether later checks compare the hashes.

        They do not if `fix` recorded another tool's files while those had errors, since fixing them changes them.
        """
        return bool(self.recipe.get("version")) or not any(
            finding.get("severity") == "error" and finding.get("rule") != "FILE012"
            for finding in self.check_entries("findings")
        )

    def write(self, folder: Path) -> None:
        values = asdict(self)
        data = {"format_version": FORMAT_VERSION, **{section: values[section] for section in _SECTIONS}}
        data["passes"] = self.passes
        data |= {section: values[section] for section in ("changed", "built_for", "adopted") if values[section]}
        write_json(folder / MANIFEST, {**data, "checksum": _checksum(data)})


def _checksum(data: dict[str, Any]) -> str:
    """Of the values as they are read back, so that line ends and indentation do not count."""
    values = json.loads(json.dumps({key: value for key, value in data.items() if key != "checksum"}))
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def read_manifest(path: Path) -> Manifest:
    """Raises ValueError with a cause that can follow the file's name."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError("is larger than 8 MiB")
    data = read_json_object(path)
    version = data.get("format_version")
    if type(version) is not int or version < 1:
        raise ValueError("has no format_version")
    if version > FORMAT_VERSION:
        raise ValueError(f"has format version {version}, from a newer vlmconvert; this one reads {FORMAT_VERSION}")
    for section in _SECTIONS:
        if not isinstance(data.get(section), dict):
            raise ValueError(f"has no {section} section")
    files = {name: _file_record(name, entry) for name, entry in data["files"].items()}
    return Manifest(
        data["recipe"],
        data["source"],
        data["versions"],
        files,
        data["checks"],
        passes=_names(data.get("passes")),
        changed=_names(data.get("changed")),
        built_for=_texts(data.get("built_for")),
        adopted=_texts(data.get("adopted")),
        has_checksum="checksum" in data,
        is_edited="checksum" in data and data["checksum"] != _checksum(data),
    )


def _names(section: Any) -> tuple[str, ...]:
    return tuple(map(str, section)) if isinstance(section, list) else ()


def _texts(section: Any) -> dict[str, str]:
    return {key: str(value) for key, value in section.items()} if isinstance(section, dict) else {}


def _file_record(name: str, entry: Any) -> FileRecord:
    if not stays_inside(name):
        raise ValueError(f"lists {name!r}, which is not a path inside the directory")
    if not (isinstance(entry, dict) and type(entry.get("size")) is int and isinstance(entry.get("sha256"), str)):
        raise ValueError(f"has no size or sha256 for {name!r}")
    return FileRecord(entry["size"], entry["sha256"])


def record_files(folder: Path, hashed: dict[str, FileRecord] | None = None) -> dict[str, FileRecord]:
    """`hashed` are the files that were hashed as they were written."""
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())

    def record(name: str) -> tuple[str, FileRecord]:
        return name, (hashed or {}).get(name) or record_file(folder / name)

    with ThreadPoolExecutor() as pool:
        return dict(pool.map(record, (name for name in names if name != MANIFEST)))
