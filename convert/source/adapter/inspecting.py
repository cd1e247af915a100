"""Check a LoRA adapter against its model, from the headers."""

from dataclasses import dataclass

from vlmconvert.core.errors import UsageError
from vlmconvert.core.repository import Repository
from vlmconvert.core.wording import counted, listed, shortened
from vlmconvert.families import Family, plain_name
from vlmconvert.modeldir.files import ADAPTER_CONFIG, ORIGINAL_TOKENIZER, TOKENIZER_CONFIG

from ..completeness import GATHER_SHARDS, refuse_empty
from ..formats import is_quantized, is_quantized_name, refuse_quantized
from ..locating import read_json
from ..tensors import Tensor, are_equal, read_tensors
from ..weight_files import refuse_differing_copy
from .changes import Change, Placing
from .parts import ADAPTER_WEIGHTS, Parts, sort_into_parts, weights_in, whole_models_in
from .settings import AdapterSettings, refuse_variant
from .targets import unfilled


@dataclass(frozen=True)
class Adapter:
    repository: Repository
    weights: tuple[str, ...]
    """PEFT's own file, then the trained weights that were saved beside it."""
    changes: tuple[Change, ...]
    notes: tuple[str, ...]

    @property
    def files(self) -> list[str]:
        return [ADAPTER_CONFIG, *self.weights]

    def applied_to(self, model: tuple[Tensor, ...], family: Family) -> tuple[Tensor, ...]:
        """The tensors of the merged model."""
        merged = {tensor.name: tensor for tensor in model if plain_name(tensor.name) not in family.second_names}
        return tuple((merged | {change.result.name: change.result for change in self.changes}).values())

    def __str__(self) -> str:
        commit = f" at {self.repository.commit[:12]}" if self.repository.commit else ""
        parts = []
        if layers := sum(bool(change.low_rank) for change in self.changes):
            parts.append(f"LoRA on {counted(layers, 'layer')}")
        if tensors := sum(bool(change.replacement) for change in self.changes):
            parts.append(f"{counted(tensors, 'tensor')} trained in full")
        if tables := sum(bool(change.token_rows) for change in self.changes):
            parts.append(f"trained tokens in {counted(tables, 'table')}")
        return f"{self.repository.name}{commit} ({listed(parts)})"


def inspect_adapter(
    repository: Repository, stored: Repository, model: tuple[Tensor, ...], family: Family, *, is_tied: bool
) -> Adapter:
    """`model` are the tensors of `stored`."""
    files = weights_in(repository)
    settings = AdapterSettings(repository.name, read_json(repository, ADAPTER_CONFIG))
    refuse_variant(settings)
    own = read_tensors(repository, files[:1])
    if not own:
        raise UsageError(f"{files[0]} in {repository.name} is empty: it holds no tensors.", GATHER_SHARDS)
    if all(file in repository.sizes for file in ADAPTER_WEIGHTS):
        refuse_differing_copy(repository, own, [ADAPTER_WEIGHTS[1]])
    # QLoRA scripts save the frozen, quantized weights too. The 16-bit model takes their place.
    beside = [tensor for tensor in read_tensors(repository, files[1:]) if not is_quantized(tensor)]
    tensors = (*own, *beside)
    refuse_empty(repository.name, tensors)
    refuse_quantized(repository, {}, tensors)

    parts = sort_into_parts(tensors)
    _drop_second_names(parts, repository, stored, model, family)
    placing = Placing(settings, model, family, is_tied)
    changes = placing.place(parts)
    notes = _notes(repository, settings, files)
    layers = [change.result for found in placing.untouched.values() for change in found]
    layers = [tensor for tensor in layers if not family.owner_of(tensor.name).switched_off_by]
    if lacking := list(unfilled(settings, parts, layers, changes)):
        message = (
            f"The adapter lacks {counted(len(lacking), 'weight')} that {ADAPTER_CONFIG} asks for: "
            f"{shortened(listed(lacking, most=3), 300)}."
        )
        if family.is_proven:
            fix = "Save the adapter again. If those layers were not trained, list them under exclude_modules."
            raise UsageError(message, fix)
        notes.append(message)  # its class may not load every tensor of the checkpoint
    return Adapter(repository, tuple(files), placing.to_write(), tuple(notes))


def _drop_second_names(
    parts: Parts, adapter: Repository, stored: Repository, model: tuple[Tensor, ...], family: Family
) -> None:
    """modules_to_save can split Phi's one token table in two, of which an export has room for one."""
    own = {plain_name(name): (adapter, tensor) for name, tensor in parts.whole.items()}
    everything = {plain_name(tensor.name): (stored, tensor) for tensor in model} | own
    for name in [name for name in parts.whole if plain_name(name) in family.second_names]:
        first = family.second_names[plain_name(name)]
        second = parts.whole.pop(name)
        if not are_equal(adapter, second, *everything[first]):
            raise UsageError(
                f"The adapter trained {name} apart from {first}. The model reads the first for a prompt with an image "
                "and the second otherwise, and an OpenVINO model has one table for both.",
                f"Train without these two in modules_to_save. Or delete {second.name} from {second.file}, "
                "and accept that the answers differ from those in training.",
            )


def _notes(repository: Repository, settings: AdapterSettings, files: list[str]) -> list[str]:
    notes = []
    if files[1:]:
        notes.append(f"The trained weights in {listed(files[1:])} are applied with the adapter.")
    if whole := whole_models_in(repository):
        notes.append(f"Of the adapter's folder, {listed(whole, most=3)} is not read as a part of the adapter.")
    if is_quantized_name(base := str(settings.data.get("base_model_name_or_path"))):
        notes.append(
            f"The adapter was trained on {shortened(base, 200)}, which is quantized. Merged into the 16-bit model, "
            "as is usual for QLoRA, it answers a little differently than in training."
        )
    return notes


def refuse_tokens_without_rows(adapter: Repository, model: Repository, rows: int) -> None:
    """Tokens that were added for the training need the embeddings that it gave them."""
    added = _added_tokens(adapter)
    if not (beyond := [token for token, id in added.items() if id >= rows]):
        return
    known = _added_tokens(model)
    if new := [token for token in beyond if token not in known]:
        raise UsageError(
            f"The tokenizer beside the adapter has added tokens that neither the adapter nor the model has "
            f"embeddings for: {shortened(listed(new, most=3), 160)}.",
            "Save the adapter with save_embedding_layers=True. If the tokens were never used, move the tokenizer's "
            "files out of the adapter's folder.",
        )


def _added_tokens(repository: Repository) -> dict[str, int]:
    entries = read_json(repository, ORIGINAL_TOKENIZER).get("added_tokens")
    if not isinstance(entries, list):
        decoder = read_json(repository, TOKENIZER_CONFIG).get("added_tokens_decoder")
        pairs = decoder.items() if isinstance(decoder, dict) else ()
        entries = [{**entry, "id": int(id)} for id, entry in pairs if id.isdecimal() and isinstance(entry, dict)]
    valid = (entry for entry in entries if isinstance(entry, dict) and type(entry.get("id")) is int)
    return {str(entry.get("content")): entry["id"] for entry in valid}
