"""Read from the Hugging Face Hub at one commit, and say plainly why that fails."""

import contextlib
import itertools
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import requests
from huggingface_hub import errors, utils

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.hub_names import hub_cache
from vlmconvert.core.paths import stays_inside
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.core.repository import Repository, open_folder, read_range
from vlmconvert.core.wording import shortened, without_secrets

# Short enough that an unreachable Hub is reported within ten seconds.
FIRST_CONTACT_SECONDS = 6
_MOST_ENTRIES = 20_000  # a data set may list millions of images
_UNREACHABLE = (requests.ConnectionError, requests.Timeout, errors.OfflineModeIsEnabled)
LOG_IN = "log in with `hf auth login` or set HF_TOKEN"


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
        return Path(found) if isinstance(found, str) else None

    def read(self, file: str, start: int, length: int) -> bytes:
        if cached := self._cached(file):
            return read_range(cached, start, length)
        length = min(length, self.sizes[file] - start)
        if length <= 0:
            return b""
        url = huggingface_hub.hf_hub_url(self.name, file, revision=self.commit, repo_type=self.kind)
        headers = {**utils.build_hf_headers(), "Range": f"bytes={start}-{start + length - 1}"}  # type: ignore[attr-defined]
        with (
            _explained(self.name, self.revision, self.kind),
            requests.get(url, headers=headers, stream=True, timeout=30) as reply,
        ):
            huggingface_hub.utils.hf_raise_for_status(reply)  # type: ignore[attr-defined]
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
        with _explained(self.name, self.revision, self.kind), without_progress_bars():
            for file in wanted:
                download = self._start_download(file)
                while not wait([download], timeout=0.2).done:
                    progress(Step(f"Downloading {self.name}", min(total, done + self._partial_bytes()), total))
                download.result()
                done += self.sizes[file]
        if any(
            file.endswith((".safetensors", ".bin")) for file in files
        ):  # a plan alone must not hide an older, whole copy
            self._remember_revision()
        return self._storage / "snapshots" / self.commit

    def _start_download(self, file: str) -> Future[str]:
        """In a daemon thread, so that Ctrl-C does not wait for the file."""
        future: Future[str] = Future()

        def download() -> None:
            try:
                future.set_result(
                    huggingface_hub.hf_hub_download(self.name, file, revision=self.commit, repo_type=self.kind)
                )
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=download, daemon=True).start()
        return future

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


def open_hub(repo_id: str, revision: str | None = None, subfolder: str = "") -> Repository:
    """Pin a revision to its commit and list its files. Without a network, the cached copy stands in."""
    revision = revision or "main"
    with _explained(repo_id, revision, "model"):
        try:
            return _listed(repo_id, revision, "model", subfolder)
        except _UNREACHABLE:
            with contextlib.suppress(errors.LocalEntryNotFoundError):
                cached = Path(huggingface_hub.snapshot_download(repo_id, revision=revision, local_files_only=True))
                return open_folder(cached, repo_id, cached.name, subfolder)
            raise


def open_dataset(repo_id: str, revision: str | None = None) -> Repository:
    with _explained(repo_id, revision or "main", "dataset"):
        return _listed(repo_id, revision or "main", "dataset", None)


def _listed(repo_id: str, revision: str, kind: str, subfolder: str | None) -> HubRepository:
    """With None for `subfolder`, all of them."""
    api = huggingface_hub.HfApi()
    commit = str(api.repo_info(repo_id, revision=revision, repo_type=kind, timeout=FIRST_CONTACT_SECONDS).sha)
    entries = api.list_repo_tree(repo_id, revision=commit, repo_type=kind, recursive=subfolder != "")
    files = [
        entry
        for entry in itertools.islice(entries, _MOST_ENTRIES)
        if isinstance(entry, huggingface_hub.hf_api.RepoFile)
        and stays_inside(entry.path)
        and (subfolder is None or entry.path.rpartition("/")[0] in ("", subfolder))
    ]
    hashes = {file.path: file.lfs.sha256 for file in files if file.lfs}
    return HubRepository(repo_id, revision, commit, {file.path: file.size for file in files}, hashes, kind)


@contextlib.contextmanager
def without_progress_bars() -> Iterator[None]:
    were_shown = not utils.are_progress_bars_disabled()  # type: ignore[attr-defined]
    if were_shown:
        utils.disable_progress_bars()  # type: ignore[attr-defined]
    try:
        yield
    finally:
        if were_shown:
            utils.enable_progress_bars()  # type: ignore[attr-defined]


@contextlib.contextmanager
def _explained(repo_id: str, revision: str, kind: str) -> Iterator[None]:
    try:
        yield
    except errors.HFValidationError as error:
        raise UsageError(f"{repo_id} is not a valid Hub id.", "Write it as owner/name.") from error
    except errors.HfHubHTTPError as error:
        raise _refusal(error, repo_id, revision, kind) from error
    except (requests.RequestException, *_UNREACHABLE) as error:
        raise VlmconvertError(
            f"The Hub cannot be reached, and {repo_id} at {revision} is not in its local cache.",
            "Check the network, the proxy and HF_HUB_OFFLINE. To work offline, run "
            f"`hf download {repo_id}{'' if kind == 'model' else ' --repo-type dataset'}` on a connected machine "
            "and name the folder it prints.",
        ) from error


def _refusal(error: errors.HfHubHTTPError, repo_id: str, revision: str, kind: str) -> VlmconvertError:
    status = error.response.status_code if error.response is not None else None
    if isinstance(error, errors.GatedRepoError):
        page = repo_id if kind == "model" else f"datasets/{repo_id}"
        return UsageError(
            f"{repo_id} is gated, and this machine has no access to it.",
            f"Accept its terms at https://huggingface.co/{page}, then {LOG_IN}.",
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return UsageError(f"{repo_id} has no revision {revision!r}.", "Name one of its branches, tags or commits.")
    if isinstance(error, errors.RepositoryNotFoundError) or status in (401, 403, 404):
        at_revision = "" if revision == "main" else f" with a revision {revision!r}"
        return UsageError(
            f"{repo_id} is not a folder here, and the Hub shows us no such {kind}{at_revision} (HTTP {status}).",
            f"Check the spelling. If the {kind} is private or gated, {LOG_IN}.",
        )
    detail = shortened(without_secrets(str(error)).partition("\n")[0], 200)
    return VlmconvertError(f"The Hub failed to serve {repo_id}: {detail}", "Try again in a moment.")
