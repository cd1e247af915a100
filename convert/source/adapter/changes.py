"""What an adapter does to each tensor of the model. Every tensor of the adapter is placed, or it is refused."""

from dataclasses import dataclass, replace

from vlmconvert.core.errors import UsageError
from vlmconvert.core.wording import counted, listed, shortened
from vlmconvert.families import Family, plain_name

from ..formats import base_of
from ..tensor_names import output_layer, output_layer_name, token_table
from ..tensors import Tensor
from .parts import Parts, TensorRole
from .settings import MERGE_THERE, REDUCES_THE_BASE, AdapterSettings

_SAVE_TABLES = "Save the adapter with save_embedding_layers=True, or list embed_tokens and lm_head in modules_to_save."


@dataclass(frozen=True)
class LowRank:
    down: Tensor
    up: Tensor
    scale: float
    is_table: bool
    """The product is the table's transpose."""
    magnitude: Tensor | None
    start: str | None
    """The initialisation whose part of the weight is taken out first."""


@dataclass(frozen=True)
class Change:
    """Its steps are applied in the order of its fields."""

    result: Tensor
    stored: Tensor
    """The model's tensor. For an output layer that was tied, that is the token table."""
    replacement: Tensor | None = None
    token_rows: tuple[Tensor, tuple[int, ...]] | None = None
    low_rank: LowRank | None = None
    addend: tuple[Tensor, float] | None = None


class Placing:
    def __init__(self, settings: AdapterSettings, model: tuple[Tensor, ...], family: Family, is_tied: bool) -> None:
        self.settings = settings
        self.family = family
        self.is_tied = is_tied
        self.changes: dict[str, Change] = {}
        self.untouched: dict[str, list[Change]] = {}
        """By plain name."""
        for tensor in model:
            if plain_name(tensor.name) not in family.second_names:
                self.untouched.setdefault(plain_name(tensor.name), []).append(Change(tensor, tensor))
        table = token_table(model, family)
        head = output_layer(model, family)
        if table and not head:
            head = replace(table, name=output_layer_name(table))
            self.untouched[plain_name(head.name)] = [Change(head, table)]
        self.tables = [table.name, head.name] if table and head else []
        """The two tensors that have a row for each token."""

    def place(self, parts: Parts) -> tuple[Change, ...]:
        for name, tensor in parts.whole.items():
            self._update(name, tensor.shape, replacement=tensor)
        for layer, tensors in parts.layers.items():
            if TensorRole.TOKEN_ROWS in tensors:
                self._place_rows(layer, tensors[TensorRole.TOKEN_ROWS])
            if tensors.keys() - {TensorRole.TOKEN_ROWS}:
                self._place_low_rank(layer, tensors)
        if self.tables:
            self._share_between_tables(parts)
            self._resize_tables()
        return tuple(self.changes.values())

    def to_write(self) -> tuple[Change, ...]:
        """A model that has no output layer gets one only if that now differs from the token table."""
        changes = dict(self.changes)
        if self.tables:
            table, head = map(self._find, self.tables)
            if head.stored is table.stored:
                changes[head.result.name] = head
                if replace(head, result=table.result) == table:
                    del changes[head.result.name]
        return tuple(changes.values())

    def _find(self, name: str, shape: tuple[int, ...] = ()) -> Change:
        found = self.untouched.get(plain_name(name), [])
        if len(found) > 1:
            found = [change for change in found if f".{name}".endswith(f".{change.result.name}")]
        if len(found) != 1:
            raise self._misfit(name, shape, "the model has no such layer")
        return self.changes.get(found[0].result.name, found[0])

    def _misfit(self, name: str, shape: tuple[int, ...], reason: str) -> UsageError:
        size = f", of {' by '.join(map(str, shape))}," if shape else ","
        return UsageError(
            f"The adapter changes {shortened(name.removesuffix('.weight'), 160)}{size} and {reason}.",
            f"Name {base_of(self.settings.data)} as source.model.",
        )

    def _update(self, name: str, shape: tuple[int, ...], **steps: object) -> None:
        change = self._find(name, shape)
        result = change.result
        if result.name in self.tables and shape[1:] == result.shape[1:] and result.name not in self.changes:
            result = replace(result, shape=shape)
        if shape != result.shape:
            raise self._misfit(name, shape, f"in the model it is {' by '.join(map(str, result.shape))}")
        self.changes[result.name] = replace(change, result=result, **steps)  # type: ignore[arg-type]

    def _place_low_rank(self, layer: str, tensors: dict[TensorRole, Tensor]) -> None:
        settings = self.settings
        is_table = TensorRole.TABLE_DOWN in tensors or TensorRole.TABLE_UP in tensors
        needed = [TensorRole.TABLE_DOWN, TensorRole.TABLE_UP] if is_table else [TensorRole.DOWN, TensorRole.UP]
        if settings.data.get("use_dora"):
            needed.append(TensorRole.MAGNITUDE)
        if settings.data.get("lora_bias"):
            needed.append(TensorRole.UP_BIAS)
        if lacking := [role for role in needed if role not in tensors]:
            part = listed(role.value.partition("(")[0] for role in lacking)
            message = f"The adapter lacks {counted(len(lacking), 'tensor')} of {shortened(layer, 160)}: {part}."
            raise UsageError(message, "Save the adapter again.")
        if surplus := [tensor for role, tensor in tensors.items() if role not in (*needed, TensorRole.TOKEN_ROWS)]:
            message = f"The adapter holds {shortened(surplus[0].name, 160)}, which its settings do not ask for."
            raise UsageError(message, "Restore the adapter_config.json that was saved with these weights.")

        down = tensors[needed[0]]
        up = tensors[needed[1]]
        rank = settings.rank(layer)
        if len(down.shape) < 2 or down.shape[0] != rank or up.shape[1:] != (rank, *[1] * (len(down.shape) - 2)):
            raise settings.unusable("r", f"it is {rank:g} for {layer}, whose tensors are {up.shape} and {down.shape}")
        shape = (down.shape[1], up.shape[0]) if is_table else (up.shape[0], *down.shape[1:])
        magnitude = tensors.get(TensorRole.MAGNITUDE)
        if magnitude and magnitude.count != up.shape[0]:
            raise self._misfit(magnitude.name, magnitude.shape, f"the layer has {up.shape[0]} outputs")
        if is_table:
            self._refuse_unscaled(layer)
        change = self._find(f"{layer}.weight", shape)
        # A frozen weight that was saved with the adapter has been reduced already.
        reduces = settings.start in REDUCES_THE_BASE and not is_table and not change.replacement
        if reduces and self.is_tied and change.result.name in self.tables:
            message = f"init_lora_weights: {settings.start} on the tied output layer changed the embeddings too."
            raise UsageError(message, "Save the adapter with save_embedding_layers=True.")
        low_rank = LowRank(down, up, settings.scale(layer), is_table, magnitude, settings.start if reduces else None)
        self._update(f"{layer}.weight", shape, low_rank=low_rank)
        if bias := tensors.get(TensorRole.UP_BIAS):
            if plain_name(f"{layer}.bias") not in self.untouched:
                message = f"The adapter sets lora_bias, and {shortened(layer, 160)} has no bias to merge it into."
                raise UsageError(message, "Train it without lora_bias.")
            self._update(f"{layer}.bias", bias.shape, addend=(bias, low_rank.scale))

    def _refuse_unscaled(self, layer: str) -> None:
        """PEFT records its version from 0.18 on."""
        if self.family.scales_embeddings and "peft_version" not in self.settings.data:
            message = f"The adapter changes {layer}, which PEFT before 0.18 ran without the model's scaling."
            raise UsageError(message, "Train it with a later PEFT, or list the embeddings in modules_to_save.")

    def _place_rows(self, layer: str, rows: Tensor) -> None:
        self._refuse_unscaled(layer)
        key = "trainable_token_indices"
        indices = self.settings.data.get(key)
        if isinstance(indices, dict):
            indices = next((own for name, own in indices.items() if layer.endswith(name)), None)
        if not isinstance(indices, list) or any(type(index) is not int or index < 0 for index in indices):
            raise self.settings.unusable(key, f"it lists no tokens for {layer}")
        change = self._find(f"{layer}.weight", rows.shape)
        if rows.shape != (len(indices), *change.result.shape[1:]):
            raise self._misfit(layer, rows.shape, f"{key} lists {len(indices)} rows of {change.result.shape[-1]}")
        self.changes[change.result.name] = replace(change, token_rows=(rows, tuple(indices)))

    def _share_between_tables(self, parts: Parts) -> None:
        """While the two are tied, what replaces one replaces both. modules_to_save trains a copy, which unties them."""
        if not self.is_tied:
            return
        copied = tuple(self.settings.names("modules_to_save"))
        copies = {tensor for name, tensor in parts.whole.items() if name.removesuffix(".weight").endswith(copied)}
        table, head = map(self._find, self.tables)
        for giver, taker in ((table, head), (head, table)):
            if giver.replacement and giver.replacement not in copies and not taker.replacement:
                self._update(taker.result.name, giver.result.shape, replacement=giver.replacement)
        head = self._find(self.tables[1])
        if table.token_rows and not head.token_rows and head.replacement not in copies:
            self.changes[head.result.name] = replace(head, token_rows=table.token_rows)

    def _resize_tables(self) -> None:
        """Both get the rows of the adapter's vocabulary. Those past the model's must come from the adapter."""
        tables = list(map(self._find, self.tables))
        sizes = {change.result.shape[0] for change in tables if change.replacement or change.low_rank}
        if len(sizes) > 1:
            message = "The adapter's embeddings and output layer have vocabularies of different sizes."
            raise UsageError(message, MERGE_THERE)
        trained = [index for change in tables if change.token_rows for index in change.token_rows[1]]
        rows = max(*sizes or [tables[0].stored.shape[0]], max(trained, default=0) + 1)
        for change in tables:
            known = (change.replacement or change.stored).shape[0]
            given = set(change.token_rows[1]) if change.token_rows else set()
            if rows - known > len(given) or not given.issuperset(range(known, rows)):
                raise UsageError(
                    f"The adapter was trained with a vocabulary of {rows:,} tokens, the model has {known:,}, and the "
                    f"adapter lacks the rows of the added tokens in {change.result.name}.",
                    _SAVE_TABLES,
                )
            if rows != change.result.shape[0]:
                result = replace(change.result, shape=(rows, *change.result.shape[1:]))
                self.changes[result.name] = replace(change, result=result)
