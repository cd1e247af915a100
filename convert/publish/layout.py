"""Complete the folder to upload, and work out what the commit deletes."""

from dataclasses import replace

from vlmconvert.core import front_matter, textfiles
from vlmconvert.core.errors import UsageError
from vlmconvert.core.front_matter import CARD
from vlmconvert.core.hashes import record_file
from vlmconvert.core.wording import listed
from vlmconvert.modeldir.directory import ModelDirectory
from vlmconvert.modeldir.files import MANIFEST, is_model_file
from vlmconvert.modeldir.licences import is_licence_file
from vlmconvert.modeldir.manifest import record_files

from .contents import refuse_secrets, stays_home
from .gate import Verified
from .origin import Origin
from .remote import Head
from .uploading import Upload


def local_card(directory: ModelDirectory) -> str:
    """For a repository that has no card yet."""
    if CARD not in directory.sizes or not stays_home(directory.path, CARD):
        return ""
    try:
        if directory.sizes[CARD] <= front_matter.MAX_BYTES:
            return textfiles.decode((directory.path / CARD).read_bytes())
    except UnicodeDecodeError as error:
        raise UsageError(f"{CARD} in {directory.name} is not UTF-8 text.", "Save it as UTF-8.") from error
    raise UsageError(f"{CARD} in {directory.name} is larger than 4 MiB.", "Shorten it.")


def lay_out(
    verified: Verified,
    origin: Origin,
    card: str,
    original: ModelDirectory,
    before: set[str],
    head: Head | None,
    warnings: list[str],
) -> Upload:
    """The card stays out of the manifest, so that its owner may edit it."""
    folder = verified.model.directory.path
    files = dict(verified.manifest.files)
    for name, data in origin.licence_files.items():
        if not (folder / name).exists():
            (folder / name).write_bytes(data)
            files[name] = record_file(folder / name)
    replace(verified.manifest, files=dict(sorted(files.items()))).write(folder)
    (folder / CARD).write_bytes(card.encode())
    files = record_files(folder, files) | {MANIFEST: record_file(folder / MANIFEST)}
    for name in files:
        refuse_secrets(folder / name, name, original.path)

    there = set(head.files) if head else set()
    # A manifest that someone uploaded by hand may list any file of theirs, and a licence is never ours to remove.
    stale = (name for name in (before & there) - files.keys() if is_model_file(name) or name.endswith(".py"))
    upload = Upload(folder, files, tuple(sorted(stale)))
    left_behind = (before & there) - files.keys() - {*upload.deletions, CARD}
    if unneeded := sorted(name for name in left_behind if not is_licence_file(name)):
        warnings.append(
            f"An earlier publish sent {listed(unneeded, most=4)}, which the model does not need. "
            "If any of it is private, remove it from the repository and from its history."
        )
    others = there - before - {CARD, MANIFEST}
    if replaced := sorted(others.intersection(upload.missing_from(head))):
        warnings.append(
            f"This replaces {listed(replaced, most=4)} from another tool's upload. The history keeps the old files."
        )
    if strays := sorted(filter(is_model_file, others - files.keys())):
        warnings.append(f"This keeps {listed(strays, most=4)} from another tool's upload. A runtime may read them.")
    linked = front_matter.linked_file(front_matter.split_card(card)[0])
    if linked and linked not in files and linked not in there:
        warnings.append(f"The card's license_link names {linked}, which is not published. Set it with --license-link.")
    return upload
