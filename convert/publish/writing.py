"""The writes to the Hub, in order, and a true account of them if they stop half-way."""

import contextlib
from dataclasses import dataclass, field

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.wording import listed

from . import uploading
from .destination import Destination, Found, refuse_taken_tag
from .remote import Head, Remote
from .uploading import Landed, Upload


@dataclass
class Writer:
    """Remembers how far it got. Each request counts from when it is sent, since the Hub may finish it alone."""

    remote: Remote
    place: Destination
    _created: list[str] = field(default_factory=list)
    _is_in_flight: bool = False
    _commit: str | None = None
    _is_done: bool = False

    def write(self, upload: Upload, found: Found, landed: Landed | None) -> Landed:
        """`landed` is the commit that already holds these files, if there is one."""
        head = found.head or self._create_repository()
        if not found.has_branch and self.place.branch != "main":
            self._create_branch(head)
        try:
            landed = landed or self._make_commit(upload, head)
            self._commit = landed.head.commit
            self._create_tag(landed.head.commit)
        except VlmconvertError as error:
            if self._commit is None:
                raise
            raise type(error)(f"{self._commit_made(self._commit)} {error.message}", error.fix) from error
        self._is_done = True
        return landed

    def _create_repository(self) -> Head:
        repo_id = self.place.repo_id
        private = self.place.private
        self._created.append(f"the repository {repo_id}")
        self.remote.ask(
            f"to create {repo_id}", lambda: self.remote.api.create_repo(repo_id, private=private or None, exist_ok=True)
        )
        head = self.remote.head("main")
        if head is None or head.files.keys() - {".gitattributes"} or (private and not head.private):
            message = f"{repo_id} exists, but it was created just now by someone else, or the token cannot read it."
            raise UsageError(message, "Check the token's access, and publish again.")
        return head

    def _create_branch(self, start: Head) -> None:
        repo_id = self.place.repo_id
        branch = self.place.branch
        self._created.append(f"the branch {branch}")
        self.remote.ask(
            f"to create the branch {branch}",
            lambda: self.remote.api.create_branch(repo_id, branch=branch, revision=start.commit, exist_ok=True),
        )

    def _make_commit(self, upload: Upload, parent: Head) -> Landed:
        with contextlib.ExitStack() as open_files:
            additions = uploading.send_files(self.remote, upload, parent, self.place, open_files)
            self._is_in_flight = True
            oid, pull_request = uploading.commit(self.remote, upload, additions, parent, self.place)
            self._commit = oid
        return Landed(uploading.compared(self.remote, upload, oid), pull_request)

    def _create_tag(self, commit: str) -> None:
        if tag := self.place.tag:
            self.remote.ask(
                f"to create the tag {tag}",
                lambda: self.remote.api.create_tag(self.place.repo_id, tag=tag, revision=commit, exist_ok=True),
            )
            refuse_taken_tag(self.remote, self.place, commit)

    def _commit_made(self, commit: str) -> str:
        where = "a pull request" if self.place.create_pr else f"the branch {self.place.branch}"
        return f"Commit {commit} was made, in {where} of {self.remote.url}."

    def account(self) -> str:
        """What the Hub holds, after Ctrl-C."""
        if self._commit and self._is_done:
            return f"The publish was already complete. {self._commit_made(self._commit)}"
        if self._commit:
            tag = f" and to create the tag {self.place.tag}" if self.place.tag else ""
            return f"{self._commit_made(self._commit)} Publish again to compare its hashes{tag}."
        if self._is_in_flight:
            return (
                "The commit was requested, and the Hub has not confirmed it. It may still be made. "
                f"Look at {self.remote.url}, or publish again, which makes no second commit."
            )
        left = f" The Hub may already have created {listed(self._created)}." if self._created else ""
        return f"No commit was made, so the model was not published.{left}"
