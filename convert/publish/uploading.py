"""Send a folder's files, then make one commit on a known parent, and compare what the Hub then holds."""

import contextlib
import functools
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete

from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.hashes import FileRecord
from vlmconvert.core.hub_errors import HubUnreachable
from vlmconvert.core.hub_requests import Failure
from vlmconvert.core.progress import Step
from vlmconvert.core.wording import listed

from .destination import Destination
from .remote import Head, Remote

TITLE = "Publish with vlmconvert"


@dataclass(frozen=True)
class Upload:
    folder: Path
    files: dict[str, FileRecord]
    deletions: tuple[str, ...]

    def missing_from(self, head: Head | None) -> list[str]:
        return [
            name for name, record in self.files.items() if not (head and head.has(name, self.folder / name, record))
        ]

    def differences_from(self, head: Head | None) -> list[str]:
        return [*self.missing_from(head), *(name for name in self.deletions if head and name in head.files)]


@dataclass(frozen=True)
class Landed:
    head: Head
    pull_request: str | None = None


class _Watched(io.BufferedReader):
    """Given an open file, the client uses plain LFS and not Xet, which keeps its memory small."""

    on_read: Callable[[int], None] | None = None

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        if self.on_read:
            self.on_read(self.tell())
        return data


def already_there(remote: Remote, upload: Upload, head: Head | None, *, create_pr: bool) -> Landed | None:
    if head and not upload.differences_from(head):
        return Landed(head)
    if head is None or not create_pr:
        return None
    for proposal in remote.open_pull_requests(TITLE):
        if (proposed := remote.head(proposal.git_reference)) and not upload.differences_from(proposed):
            return Landed(proposed, proposal.url)
    return None


def commit(
    remote: Remote, upload: Upload, additions: list[CommitOperationAdd], parent: Head, place: Destination
) -> tuple[str, str | None]:
    """The new commit, and the address of its pull request."""
    deletions = [CommitOperationDelete(name, is_folder=False) for name in upload.deletions]

    def landed_meanwhile() -> Landed | None:
        """A reply may be lost after the commit was made. The status for a stale parent is not documented."""
        head = remote.head(place.branch)
        if landed := already_there(remote, upload, head, create_pr=place.create_pr):
            return landed
        if head is None or head.commit != parent.commit:
            message = f"Someone else pushed to {remote.repo_id} during the upload, so nothing was committed."
            raise VlmconvertError(message, "Look at their change, and publish again. The weights are not sent twice.")
        return None

    def attempt() -> tuple[str, str | None]:
        try:
            made = remote.api.create_commit(
                remote.repo_id,
                [*additions, *deletions],
                commit_message=TITLE,
                revision=place.branch,
                create_pr=place.create_pr,
                parent_commit=parent.commit,
            )
        except OSError as error:  # which the errors of requests are
            failure = Failure.of(error)
            if failure and failure.status == 429:  # nothing was done, and a look would hit the same limit
                raise
            if landed := landed_meanwhile():
                return landed.head.commit, landed.pull_request
            raise
        return made.oid, made.pr_url

    remote.progress(Step("Committing"))
    try:
        return remote.ask(f"to commit to {remote.repo_id}", attempt)
    except HubUnreachable as error:
        message = f"{error.message} The Hub may have made the commit without confirming it."
        raise HubUnreachable(message, error.fix) from error


def compared(remote: Remote, upload: Upload, oid: str) -> Head:
    remote.progress(Step("Comparing the Hub's hashes"))
    head = remote.head(oid)
    if head is None or upload.differences_from(head):
        message = f"The Hub does not show {listed(upload.differences_from(head))} as sent."
        raise VlmconvertError(message, "Publish again, and do not use that commit.")
    return head


def send_files(
    remote: Remote, upload: Upload, parent: Head, place: Destination, stack: contextlib.ExitStack
) -> list[CommitOperationAdd]:
    """Large files go ahead of the commit, and the Hub keeps them for a second run. `stack` holds the files open."""
    names = upload.missing_from(parent)
    additions = []
    done = 0
    total = sum(upload.files[name].size for name in names)
    shown = 0

    def show(position: int) -> None:
        nonlocal shown
        if abs(done + position - shown) > total / 500:
            shown = done + position
            remote.progress(Step("Uploading", shown, total))

    def send(addition: CommitOperationAdd, file: _Watched) -> None:
        file.seek(0)  # a failed attempt leaves it anywhere
        # A .gitignore in the repository would make the client drop files without a word.
        remote.api.preupload_lfs_files(
            remote.repo_id,
            [addition],
            revision=place.branch,
            create_pr=place.create_pr,
            free_memory=False,
            gitignore_content="",
        )

    for name in names:
        remote.progress(Step("Uploading", done, total))
        file = stack.enter_context(_Watched(io.FileIO(upload.folder / name)))
        addition = CommitOperationAdd(name, file)
        additions.append(addition)
        if addition.upload_info.sha256.hex() != upload.files[name].sha256:
            raise VlmconvertError(f"{name} changed after it was checked. Nothing was committed.", "Publish again.")
        file.on_read = show
        try:
            remote.ask(f"to accept {name}", functools.partial(send, addition, file))
        except ValueError as error:
            message = f"The Hub does not accept {name}: {error}"
            raise VlmconvertError(message, "Check that the account has enough storage left.") from error
        file.on_read = None
        done += upload.files[name].size
    return additions
