"""Read from the Hugging Face Hub at one commit."""

import contextlib
import itertools
import threading
from collections.abc import Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import requests
from huggingface_hub import constants, errors
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.hub_errors import HubUnreachable, Offline, explained
from vlmconvert.core.hub_names import PARQUET_COPY_FIX, hub_cache
from vlmconvert.core.hub_requests import Failure, quiet_client, revision_url, send, tree_of, warn, with_retries
from vlmconvert.core.paths import stays_inside
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.core.repository import Repository, open_folder, read_range
from vlmconvert.core.wording import shortened, without_secrets

MOST_ENTRIES = 100_000  # a data set may list millions of images, and each page counts against the rate limit


@dataclass(frozen=True)
class HubRepository:
    name: str
    revision: str
    commit: str
    sizes: dict[str, int]
    lfs_sha256: dict[str, str]
    kind: str = "model"

    @property
    def _storage(self) -> Path:
        return hub_cache() / f"{self.kind}s--{self.name.replace('/', '--')}"

    def _cached(self, file: str) -> Path | None:
        found = huggingface_hub.try_to_load_from_cache(self.name, file, revision=self.commit, repo_type=self.kind)
        return Path(found) if isinstance(found, str) and not self._is_cut_short(file, Path(found)) else None

    def _is_cut_short(self, file: str, cached: Path) -> bool:
        """As a power cut leaves it. The client takes any file that has its final name for whole."""
        return cached.stat().st_size < self.sizes[file]

    def read(self, file: str, start: int, length: int) -> bytes:
        if cached := self._cached(file):
            return read_range(cached, start, length)
        length = min(length, self.sizes[file] - start)
        if length <= 0:
            return b""
        with explained(self.name, self.revision, self.kind):
            return with_retries(lambda: self._read_range(file, start, length))

    def _read_range(self, file: str, start: int, length: int) -> bytes:
        url = huggingface_hub.hf_hub_url(self.name, file, revision=self.commit, repo_type=self.kind)
        with send("GET", url, headers={"Range": f"bytes={start}-{start + length - 1}"}, stream=True) as reply:
            # A mirror that ignores Range answers from the first byte; stop reading all the same.
            skip = 0 if reply.status_code == requests.codes.partial_content else start
            data = bytearray()
            for chunk in reply.iter_content(1 << 16):
                data += chunk
                if len(data) >= skip + length:
                    break
            return bytes(data[skip : skip + length])

    def missing_bytes(self, files: Iterable[str]) -> int:
        return sum(self.sizes[file] for file in files if not self._cached(file))

    def fetch(self, files: Iterable[str], progress: Progress = silent) -> Path:
        files = list(files)
        wanted = [file for file in files if not self._cached(file)]
        total = self.missing_bytes(wanted)
        done = 0
        with explained(self.name, self.revision, self.kind), quiet_client():
            for file in wanted:
                download = self._start_download(file)
                while not wait([download], timeout=0.2).done:
                    progress(Step(f"Downloading {self.name}", min(total, done + self._partial_bytes()), total))
                download.result()
                done += self.sizes[file]
        # A plan fetches no weights, and must not hide an older copy that is complete.
        if any(file.endswith((".safetensors", ".bin")) for file in files):
            self._remember_revision()
        return self._storage / "snapshots" / self.commit

    def _start_download(self, file: str) -> Future[Path]:
        """In a daemon thread, so that Ctrl-C does not wait for the file."""
        future: Future[Path] = Future()

        def download() -> None:
            try:
                future.set_result(with_retries(lambda: self._download(file), only_if=_client_does_not_retry))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=download, daemon=True).start()
        return future

    def _download(self, file: str) -> Path:
        path = self._ask_client_for(file)
        if self._is_cut_short(file, path):
            path.resolve().unlink()  # the blob, which other commits may share
            path.unlink(missing_ok=True)
            path = self._ask_client_for(file)
        if self._is_cut_short(file, path):
            message = f"{file} from {self.name} is smaller than the Hub lists it."
            raise VlmconvertError(message, "Check the proxy and HF_ENDPOINT, and try again.")
        return path

    def _ask_client_for(self, file: str) -> Path:
        try:
            return Path(huggingface_hub.hf_hub_download(self.name, file, revision=self.commit, repo_type=self.kind))
        except RuntimeError as error:  # from hf_xet or hf_transfer, which are not written in Python
            message = f"The download of {file} from {self.name} failed: {shortened(without_secrets(str(error)), 300)}"
            fix = "Try again. If it fails again, set HF_HUB_DISABLE_XET=1 and unset HF_HUB_ENABLE_HF_TRANSFER."
            raise VlmconvertError(message, fix) from error

    def _partial_bytes(self) -> int:
        try:
            return sum(path.stat().st_size for path in self._storage.glob("blobs/*.incomplete"))
        except OSError:
            return 0

    def _remember_revision(self) -> None:
        """Files fetched by commit leave no record of the branch, which an offline build asks for."""
        if self.revision != self.commit and stays_inside(self.revision):
            with contextlib.suppress(OSError):
                ref = self._storage / "refs" / self.revision
                if not ref.is_file() or ref.read_text("ascii") != self.commit:
                    ref.parent.mkdir(parents=True, exist_ok=True)
                    ref.write_text(self.commit, "ascii")


def _client_does_not_retry(failure: Failure) -> bool:
    """In a download, it has already tried again after a server error or a failed connection."""
    return failure.status in (408, 429) or isinstance(failure.error, requests.exceptions.ChunkedEncodingError)


def open_hub(repo_id: str, revision: str | None = None, subfolder: str = "") -> Repository:
    """Pin a revision to its commit and list its files. Without a network, the cached copy is used."""
    revision = revision or "main"
    try:
        commit = _commit_of(repo_id, revision, "model")
    except HubUnreachable as error:
        cached = _cached_instead(repo_id, revision, error)
        return open_folder(cached, repo_id, cached.name, subfolder)
    return _listed(repo_id, revision, commit, "model", subfolder)


def open_dataset(repo_id: str, revision: str | None = None) -> Repository:
    revision = revision or "main"
    return _listed(repo_id, revision, _commit_of(repo_id, revision, "dataset"), "dataset", None)


def _cached_instead(repo_id: str, revision: str, error: HubUnreachable) -> Path:
    """A branch may have moved on, so its cached commit never stands in for a Hub that is only slow or failing."""
    try:
        cached = Path(huggingface_hub.snapshot_download(repo_id, revision=revision, local_files_only=True))
    except errors.LocalEntryNotFoundError:
        raise error from error.__cause__
    if cached.name == revision or constants.HF_HUB_OFFLINE:
        return cached
    named = f"the cached commit {cached.name[:12]} of {repo_id}"
    if not isinstance(error, Offline):
        fix = f"{error.fix} Or set HF_HUB_OFFLINE=1 to use {named}, which may be older."
        raise HubUnreachable(error.message, fix) from error
    warn(f"The Hub cannot be reached, so {named} is used, and {revision} may have a newer one")
    return cached


def _commit_of(repo_id: str, revision: str, kind: str) -> str:
    with explained(repo_id, revision, kind):
        validate_repo_id(repo_id)
        url = revision_url(repo_id, kind, revision)
        return str(with_retries(lambda: send("GET", url).json(), first_contact=True).get("sha"))


def _listed(repo_id: str, revision: str, commit: str, kind: str, subfolder: str | None) -> HubRepository:
    """With None for `subfolder`, all of them."""
    with explained(repo_id, revision, kind):
        files = [
            file
            for file in _files(repo_id, kind, commit, deep=subfolder != "")
            if stays_inside(file.path) and (subfolder is None or file.path.rpartition("/")[0] in ("", subfolder))
        ]
    hashes = {file.path: file.lfs.sha256 for file in files if file.lfs}
    return HubRepository(repo_id, revision, commit, {file.path: file.size for file in files}, hashes, kind)


def _files(repo_id: str, kind: str, commit: str, *, deep: bool) -> list[RepoFile]:
    tree = tree_of(repo_id, kind, commit, lambda url: with_retries(lambda: send("GET", url)), deep=deep)
    entries = list(itertools.islice(tree, MOST_ENTRIES + 1))
    if len(entries) > MOST_ENTRIES:
        message = f"{repo_id} has more than {MOST_ENTRIES:,} files and folders, and vlmconvert lists no more."
        fix = "Download the files that you need with `hf download --include`, and name their folder."
        raise UsageError(message, fix if kind == "model" else f"{fix} {PARQUET_COPY_FIX}")
    return list(filter(None, entries))
