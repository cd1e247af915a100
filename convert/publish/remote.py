"""What the Hub holds, and whether we may write there. Nothing here changes it."""

import contextlib
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub
import requests
from huggingface_hub import errors
from huggingface_hub.hf_api import RepoFile

from vlmconvert.core import front_matter, textfiles
from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.hashes import FileRecord
from vlmconvert.core.hub_requests import FAILURES, Failure, revision_url, send, tree_of, with_retries
from vlmconvert.core.progress import Progress, Step
from vlmconvert.core.wording import listed, shortened
from vlmconvert.modeldir.files import MANIFEST

from .requesting import NEW_TOKEN, explanation

T = TypeVar("T")
_SCOPED_TOKENS = ("hf_jwt_", "hf_oauth_")
"""They may stand for one repository and for no user, as those of Trusted Publishers do."""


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
        self._token = huggingface_hub.get_token()  # passed by hand, or HF_HUB_DISABLE_IMPLICIT_TOKEN would hide it
        self.api = huggingface_hub.HfApi(token=self._token)
        self.url = f"{self.api.endpoint}/{repo_id}"
        self.user: str | None = None
        self.access_doubt = ""
        """Why the Hub may refuse to write, with the fix. Only the Hub can decide that."""
        self._has_answered = False

    def ask(self, doing: str, request: Callable[[], T]) -> T:
        """`doing` completes "The Hub refused ..."."""
        is_first = not self._has_answered
        tries = 1

        def tell(message: str) -> None:
            nonlocal tries
            tries += 1
            self.progress(Step(message))

        try:
            answer = with_retries(request, tell=tell, first_contact=is_first)
        except (*FAILURES, RuntimeError) as error:
            if (failure := Failure.of(error)) is None:
                raise
            raise explanation(failure, doing, tries, self.access_doubt) from error
        self._has_answered = True
        return answer

    def check_access(self, *, create_pr: bool) -> None:
        """Refuse only what cannot work. The limits of a fine-grained token show when it is used."""
        if not self._token:
            raise UsageError("Publishing needs a Hub token, and this machine has none.", NEW_TOKEN)
        me = self.ask("to accept the token", self._whoami)
        self.user = me.get("name")
        if create_pr or not self.user:
            return
        if ((me.get("auth") or {}).get("accessToken") or {}).get("role") == "read":
            raise UsageError(f"The token of {self.user} is read-only.", NEW_TOKEN)
        owner = self.repo_id.partition("/")[0]
        names = [self.user, *(org.get("name") for org in me.get("orgs") or () if org.get("roleInOrg") != "read")]
        # A resource group or a token for one repository gives rights that this list does not show.
        if owner.lower() not in [str(name).lower() for name in names]:
            self.access_doubt = (
                f"The Hub lists no write role of {self.user} in {owner}. "
                f"Publish under {listed(names, 'or')}, ask {owner} for access, or pass --create-pr."
            )

    def _whoami(self) -> Any:
        """Empty if the Hub names no user for a token that may still write."""
        try:
            return self._request("GET", f"{self.api.endpoint}/api/whoami-v2").json()
        except requests.HTTPError as error:
            status = error.response.status_code if error.response is not None else None
            if status in (403, 404) or (status == 401 and str(self._token).startswith(_SCOPED_TOKENS)):
                return {}
            raise

    def head(self, revision: str) -> Head | None:
        """None if there is no such repository or revision."""
        doing = f"to show {self.repo_id}"
        if (info := self.ask(doing, lambda: self._info(revision))) is None:
            return None

        def get(url: str) -> requests.Response:
            return self.ask(doing, lambda: self._request("GET", url))

        files = {file.path: file for file in tree_of(self.repo_id, "model", info["sha"], get, deep=True) if file}
        return Head(info["sha"], bool(info.get("private")), files)

    def _info(self, revision: str) -> Any:
        url = revision_url(self.repo_id, "model", revision)
        try:
            return self._request("GET", url).json()
        except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
            return None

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
        """The client checks a card only after the repository exists, and its ModelCard ignores HF_ENDPOINT."""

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
            fix = "Correct --base-model, the licence options or the existing card. Nothing was published."
            raise VlmconvertError(message, fix)

    def _request(self, method: str, url: str, **options: Any) -> requests.Response:
        return send(method, url, token=self._token, **options)
