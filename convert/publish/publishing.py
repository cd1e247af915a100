"""The stages of a publish, in order. The first write to the Hub comes after every check."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.cache import new_log, work_folder
from vlmconvert.core.errors import UsageError
from vlmconvert.core.front_matter import CARD
from vlmconvert.core.hub_requests import quiet_client
from vlmconvert.core.paths import exists, user_path
from vlmconvert.core.progress import Progress, Step, silent
from vlmconvert.modeldir.directory import ModelDirectory, open_directory
from vlmconvert.modeldir.licences import is_licence_file
from vlmconvert.modeldir.model import model_for
from vlmconvert.validators.options import Options
from vlmconvert.validators.report.model import Report

from . import uploading
from .card import merged_card
from .card_body import card_body
from .card_licence import stated_licence
from .destination import Destination, hub_id, look_at, look_for_dry_run, refuse_bad_refs, refuse_taken_tag
from .floors import floor_warnings
from .gate import verify
from .layout import lay_out, local_card
from .origin import find_origin
from .remote import Remote
from .uploading import Upload
from .writing import Writer


@dataclass(frozen=True)
class PublishResult:
    repo_id: str
    url: str
    """Of the repository, its branch or the pull request."""
    commit: str | None
    """The one that holds the model. None after a dry run."""
    files: dict[str, int]
    """The bytes of each published file."""
    uploaded: tuple[str, ...]
    """Those that the Hub lacked. With no deletion either, no commit was made."""
    deleted: tuple[str, ...]
    left_out: tuple[str, ...]
    card: str
    warnings: tuple[str, ...]
    report: Report
    licence_files: tuple[str, ...] = ()
    """Those of `files` that were carried as licences."""
    offline: bool = False
    """A dry run could not reach the Hub, so every file counts as uploaded and none as deleted."""


def publish(
    directory: str | Path,
    repo_id: str | None = None,
    *,
    private: bool = False,
    branch: str = "main",
    tag: str | None = None,
    create_pr: bool = False,
    dry_run: bool = False,
    base_model: str | None = None,
    license: str | None = None,
    license_name: str | None = None,
    license_link: str | None = None,
    device: str | None = None,
    runtime: str | None = None,
    trust_remote_code: bool = False,
    progress: Progress = silent,
) -> PublishResult:
    """Check a directory, and put its own files and a card on the Hub in one commit. The directory is never changed.

    Raises CheckFailed for a changed file or an error in the model, UsageError for an argument or a token that is
    refused, and otherwise VlmconvertError. After Ctrl-C, the text of the KeyboardInterrupt says what the Hub holds.
    """
    if not exists(user_path(directory)):
        raise UsageError(f"There is no directory {directory}.", "Name the folder first, then the repository.")
    original = open_directory(directory)
    warnings = list[str]()
    if not original.graph_files:
        raise UsageError(f"{directory} holds no OpenVINO model.", "Name the folder with the openvino_*.xml files.")
    private = private or original.recipe.get("publish.private") is True
    place = Destination(hub_id(repo_id or original.recipe.get("publish.repo")), private, branch, tag, create_pr)
    refuse_bad_refs(place)
    base_model = base_model and hub_id(base_model)
    licence = stated_licence(license, license_name, license_link)
    options = Options(trust_remote_code=trust_remote_code, progress=progress, log=new_log("publish"))
    model = model_for(original, device=device, runtime=runtime)
    remote = Remote(place.repo_id, progress)
    writer = Writer(remote, place)

    with quiet_client(), contextlib.ExitStack() as cleanup:
        try:
            folder = cleanup.enter_context(work_folder())
            progress(Step(f"Looking at {place.repo_id}"))
            found = look_for_dry_run(remote, place, warnings) if dry_run else look_at(remote, place)
            head = found.head
            origin = find_origin(original, base_model, licence, warnings, offline=found.is_offline)
            if place.repo_id.lower() in [name.lower() for name in (origin.base_model, origin.source_model) if name]:
                raise UsageError(f"{place.repo_id} is the model's own source.", "Name another repository.")

            verified = verify(model, folder, options)
            warnings += floor_warnings(verified.manifest)
            body = card_body(verified, origin, place.repo_id, branch)
            card = merged_card(remote.text(head, CARD) or local_card(original), body, origin, warnings)
            upload = lay_out(verified, origin, card, original, remote.published_before(head), head, warnings)
            landed = uploading.already_there(remote, upload, head, create_pr=create_pr)
            if not found.is_offline:
                remote.check_card(card)
                refuse_taken_tag(remote, place, landed.head.commit if landed else None)
            uploaded = () if landed else tuple(upload.missing_from(head))
            deleted = () if landed else upload.deletions
            if not dry_run:
                landed = writer.write(upload, found, landed)
            cleanup.close()  # here, since Ctrl-C may also come while a large folder is removed
        except KeyboardInterrupt as interrupt:
            raise KeyboardInterrupt(writer.account()) from interrupt

    url = remote.url if branch == "main" else f"{remote.url}/tree/{branch}"
    return PublishResult(
        repo_id=place.repo_id,
        url=(landed and landed.pull_request) or url,
        commit=landed.head.commit if landed and not dry_run else None,
        files={name: record.size for name, record in upload.files.items()},
        uploaded=uploaded,
        deleted=deleted,
        left_out=_left_out(original, upload),
        card=card,
        warnings=(*warnings, *(f"{f.rule}: {f.message}" for f in verified.report.findings if f.severity == "warning")),
        report=verified.report,
        licence_files=tuple(sorted(filter(is_licence_file, upload.files))),
        offline=found.is_offline,
    )


def _left_out(original: ModelDirectory, upload: Upload) -> tuple[str, ...]:
    """Files, and folders from which nothing is sent."""
    folders = {f"{path.name}/" for path in original.path.iterdir() if path.is_dir()}
    unused = {folder for folder in folders if not any(file.startswith(folder) for file in upload.files)}
    return tuple(sorted(unused | (original.sizes.keys() - upload.files.keys())))
