"""What the Hub holds, and whether we may write there. Nothing here changes it."""

import contextlib
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from vlmconvert.core import front_matter, textfiles
from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.hashes import FileRecord
from vlmconvert.core.progress import Progress
from vlmconvert.core.wording import listed, shortened
from vlmconvert.modeldir.files import MANIFEST

from .requesting import NEW_TOKEN, patiently

T = TypeVar("T")
_SECONDS = 30


@dataclass(frozen=True)
class Head:
    """One commit of the repository."""

    commit: str
    private: bool
    files: dict[str, RepoFile] = field(default_factory=dict)

    def has(self, name: str, path: Path, record: FileRecord) -> bool:
        """The Hub gives a SHA-256 for large files, and Git's own hash for the others."""
        if (file := self.files.get(name)) is None or file.size != record.size:
            return False
        if file.lfs:
            return bool(file.lfs.sha256 == record.sha256)
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, lambda: hashlib.sha1(b"blob %d\0" % record.size))
        return bool(file.blob_id == digest.hexdigest())


class Remote:
    def __init__(self, repo_id: str, progress: Progress) -> None:
        self.repo_id = repo_id
        self.progress = progress
        self.api = huggingface_hub.HfApi()
        self.url = f"{self.api.endpoint}/{repo_id}"
        self.user: str | None = None

    def ask(self, doing: str, request: Callable[[], T]) -> T:
        return patiently(doing, request, self.progress)

    def check_access(self, *, create_pr: bool) -> None:
        """A fine-grained token's limits show only when it is used."""
        if not huggingface_hub.get_token():
            raise UsageError("Publishing needs a Hub token, and this machine has none.", NEW_TOKEN)
        me = self.ask("the token", self.api.whoami)
        self.user = me.get("name")
        owner = self.repo_id.partition("/")[0]
        if create_pr:
            return
        if ((me.get("auth") or {}).get("accessToken") or {}).get("role") == "read":
            raise UsageError(f"The token of {self.user} is read-only.", NEW_TOKEN)
        names = [self.user, *(org.get("name") for org in me.get("orgs") or () if org.get("roleInOrg") != "read")]
        if owner.lower() not in [str(name).lower() for name in names]:
            fix = f"Publish under {listed(names, 'or')}, or propose the change with --create-pr."
            raise UsageError(f"{self.user} cannot write to the namespace {owner}.", fix)

    def head(self, revision: str) -> Head | None:
        """None if there is no such repository or revision."""

        def look() -> Head | None:
            try:
                info = self.api.model_info(self.repo_id, revision=revision, timeout=_SECONDS)
            except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
                return None
            entries = self.api.list_repo_tree(self.repo_id, revision=info.sha, recursive=True)
            files = {entry.path: entry for entry in entries if isinstance(entry, RepoFile)}
            return Head(str(info.sha), bool(info.private), files)

        return self.ask(f"to show {self.repo_id}", look)

    def text(self, head: Head | None, name: str) -> str | None:
        if head is None or name not in head.files:
            return None
        if head.files[name].size > front_matter.MAX_BYTES:
            raise UsageError(f"{name} in {self.repo_id} is larger than 4 MiB.", "Shorten it.")
        url = huggingface_hub.hf_hub_url(self.repo_id, name, revision=head.commit)
        try:
            return textfiles.decode(self.ask(f"to send {name}", lambda: self._request("GET", url).content))
        except UnicodeDecodeError as error:
            raise UsageError(f"{name} in {self.repo_id} is not UTF-8 text.", "Save it as UTF-8.") from error

    def published_before(self, head: Head | None) -> set[str]:
        """The files that the manifest there lists."""
        with contextlib.suppress(ValueError, KeyError, TypeError):
            return set(textfiles.parse_json_object(self.text(head, MANIFEST) or "")["files"])
        return set()

    def open_pull_requests(self, title: str) -> list[Any]:
        def look() -> list[Any]:
            kind: dict[str, Any] = {"discussion_type": "pull_request", "discussion_status": "open"}
            return [
                pr for pr in self.api.get_repo_discussions(self.repo_id, author=self.user, **kind) if pr.title == title
            ]

        return self.ask("to list the pull requests", look)

    def check_card(self, card: str) -> None:
        """The client does so only once the repository exists, and its ModelCard ignores HF_ENDPOINT."""

        def complaints() -> list[str]:
            try:
                self._request(
                    "POST", f"{self.api.endpoint}/api/validate-yaml", json={"content": card, "repoType": "model"}
                )
            except errors.BadRequestError as error:
                assert error.response is not None
                return [str(entry.get("message")) for entry in error.response.json().get("errors") or [{}]]
            return []

        if found := self.ask("to check the card", complaints):
            message = f"The Hub does not accept the card's front matter: {shortened(' '.join(found), 400)}"
            raise VlmconvertError(
                message, "Correct --license or --base-model, or the existing card. Nothing was published."
            )

    def _request(self, method: str, url: str, **options: Any) -> Any:
        session = huggingface_hub.get_session()
        response = session.request(method, url, headers=build_hf_headers(), timeout=_SECONDS, **options)
        hf_raise_for_status(response)
        return response
