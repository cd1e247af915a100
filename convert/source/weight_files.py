"""Which files hold a repository's weights. Where that is not certain, the repository is refused."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.errors import UsageError
from vlmconvert.core.repository import Repository, open_folder
from vlmconvert.core.textfiles import write_json
from vlmconvert.core.wording import counted, listed, shortened
from vlmconvert.families import plain_name
from vlmconvert.kinds import FLOATS

from .formats import no_weights, refuse_mlx
from .locating import read_json
from .tensor_names import OUTPUT_LAYER_NAMES
from .tensors import Tensor, first_values, read_tensors

MERGED_SHARD_BYTES = 500_000_000
_FORMS = ("model.safetensors", "pytorch_model.bin")
"""In the order in which transformers prefers them."""
_SAVE_AGAIN = "Save the model again with save_pretrained, into an empty folder."
_COMPARED_ON_THE_HUB = 4
_ROUNDING = 2**-7


@dataclass(frozen=True)
class WeightFiles:
    files: list[str]
    index: str | None


def weight_files(repository: Repository) -> WeightFiles:
    """The files that transformers would load."""
    for single in _FORMS:
        if found := _in_form(repository, single):
            return found
    raise no_weights(repository)


def read_checkpoint(repository: Repository) -> tuple[WeightFiles, tuple[Tensor, ...]]:
    found = weight_files(repository)
    refuse_mlx(repository, found.files[0])
    tensors = read_tensors(repository, found.files)
    if found.files[0].endswith(".safetensors") and (pickled := _complete_pickles(repository)):
        refuse_differing_copy(repository, tensors, pickled)
    return found, tensors


def _complete_pickles(repository: Repository) -> list[str]:
    try:
        found = _in_form(repository, _FORMS[1])
    except UsageError:  # what is left of a copy is no second set
        return []
    return found.files if found else []


def _shards_in(repository: Repository, single: str) -> list[str]:
    stem, _, suffix = single.rpartition(".")
    return [file for file in repository.sizes if re.fullmatch(rf"{stem}(\.{suffix})?-\d+-of-\d+\.{suffix}", file)]


def _in_form(repository: Repository, single: str) -> WeightFiles | None:
    index = f"{single}.index.json"
    present = _shards_in(repository, single)
    if single in repository.sizes:
        if present:
            raise _two_sets(repository, single, f"the shards {listed(present, most=2)}")
        return WeightFiles([single], None)  # save_pretrained leaves the index of the shards that it deletes
    if index not in repository.sizes:
        return None
    shards = sorted(set(_weight_map(repository, index).values()))
    absent = [shard for shard in shards if shard not in repository.sizes]
    unlisted = [shard for shard in present if shard not in shards]
    if shards and not absent:
        # On the Hub an upload leaves the older shards, which only their owner can remove, and replaces the index.
        if repository.commit is None and _hold_a_set(unlisted):
            raise _two_sets(repository, f"the shards in {index}", listed(unlisted, most=2))
        return WeightFiles(shards, index)
    if unlisted:
        refuse_mlx(repository, unlisted[0])  # such a conversion keeps the index of its original
        raise _foreign_index(repository, index, f"it does not list {listed(unlisted, most=2)}")
    what = shortened(listed(absent, most=3), 200) or "any shard in its index"
    raise UsageError(f"{repository.name} lacks {what}.", "Download the checkpoint again.")


def _hold_a_set(shards: list[str]) -> bool:
    totals = Counter(int(re.findall(r"\d+", shard)[-1]) for shard in shards)
    return any(count >= total for total, count in totals.items())


def _weight_map(repository: Repository, index: str) -> dict[str, str]:
    weight_map = read_json(repository, index).get("weight_map")
    return {name: str(file) for name, file in weight_map.items()} if isinstance(weight_map, dict) else {}


def refuse_foreign_index(
    repository: Repository, index: str, tensors: tuple[Tensor, ...], second_names: set[str]
) -> None:
    """Trainers list a tied tensor under both of its names, and store it once."""
    weight_map = _weight_map(repository, index)
    for tensor in tensors:
        if weight_map.get(tensor.name) != tensor.file:
            raise _foreign_index(repository, index, f"it does not list {shortened(tensor.name, 120)} in {tensor.file}")
    stored = {tensor.name for tensor in tensors}
    absent = [
        name
        for name in weight_map
        if name not in stored and plain_name(name) not in second_names and not OUTPUT_LAYER_NAMES.search(name)
    ]
    if absent:
        reason = f"the shards lack {counted(len(absent), 'tensor')} that it lists, such as {shortened(absent[0], 120)}"
        raise _foreign_index(repository, index, reason)


def unlisted_shards(repository: Repository, found: WeightFiles) -> list[str]:
    single = (found.index or "").removesuffix(".index.json")
    return [shard for shard in _shards_in(repository, single) if shard not in found.files] if single else []


def refuse_differing_copy(repository: Repository, tensors: tuple[Tensor, ...], pickles: list[str]) -> None:
    """Many repositories hold the same weights in both forms, but a trainer may have saved one over the other."""
    try:
        copies = {plain_name(tensor.name): tensor for tensor in read_tensors(repository, pickles)}
    except UsageError:  # such as a Git LFS pointer, in a clone that fetched one form only
        return
    pairs = [(tensor, copies[plain_name(tensor.name)]) for tensor in tensors if plain_name(tensor.name) in copies]
    pairs = [pair for pair in pairs if all(one.dtype in FLOATS and one.offset is not None for one in pair)]
    if repository.commit:  # each look is a request
        pairs = pairs[:: max(1, len(pairs) // _COMPARED_ON_THE_HUB)]
    for tensor, copy in pairs:
        ours = first_values(repository, tensor)
        theirs = first_values(repository, copy)
        tolerance = 0 if tensor.dtype == copy.dtype else _ROUNDING
        if tensor.shape != copy.shape or any(
            abs(a - b) > tolerance * (abs(a) + 1e-4) for a, b in zip(ours, theirs, strict=True)
        ):
            raise _two_sets(repository, tensor.file, f"{copy.file}, which differ in {shortened(tensor.name, 120)}")


def _two_sets(repository: Repository, first: str, second: str) -> UsageError:
    return UsageError(
        f"{repository.name} holds two sets of weights: {first} and {second}.",
        "Move the older set out of the folder, with its index if it has one.",
    )


def _foreign_index(repository: Repository, index: str, reason: str) -> UsageError:
    return UsageError(f"{index} in {repository.name} is not the index of these weights: {reason}.", _SAVE_AGAIN)


def tensors_in(folder: Path) -> tuple[Tensor, ...]:
    """Those of a checkpoint that a build has laid out, with their names and offsets there."""
    checkpoint = open_folder(folder)
    return read_tensors(checkpoint, weight_files(checkpoint).files)


def write_index(path: Path, files: dict[str, str]) -> None:
    write_json(path, {"metadata": {}, "weight_map": files})
