"""The repositories of the loopback Hub. Contents lie on disk, so a large model costs the server no memory."""

import hashlib
import itertools
from dataclasses import dataclass, field
from pathlib import Path

COMMIT = "0123456789abcdef0123456789abcdef01234567"
_numbers = itertools.count()


def is_large(name, size):
    return size > 0 and (name.endswith((".bin", ".safetensors", ".parquet")) or size > 10 << 20)


def sha256_of(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def entry(name, path):
    size = path.stat().st_size
    if is_large(name, size):
        lfs = {"oid": sha256_of(path), "size": size, "pointerSize": 130}
        return {"type": "file", "path": name, "size": size, "oid": lfs["oid"][:40], "lfs": lfs}
    oid = hashlib.sha1(b"blob %d\0" % size + path.read_bytes()).hexdigest()
    return {"type": "file", "path": name, "size": size, "oid": oid}


@dataclass
class Repository:
    private: bool = False
    commits: dict[str, dict[str, Path]] = field(default_factory=dict)
    refs: dict[str, str] = field(default_factory=dict)
    pull_requests: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, folder):
        files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
        return cls(commits={COMMIT: files}, refs={"main": COMMIT, COMMIT[:7]: COMMIT})

    def resolve(self, revision):
        return revision if revision in self.commits else self.refs.get(revision)

    def files(self, revision="main"):
        return self.commits[self.resolve(revision)]

    def commit(self, ref, files):
        self.refs[ref] = oid = hashlib.sha1(str(next(_numbers)).encode()).hexdigest()
        self.commits[oid] = files
        return oid
