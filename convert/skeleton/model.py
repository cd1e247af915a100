"""A graph without its weights: the XML, a .bin of the other constants, and where each weight comes from."""

import html
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from vlmconvert.ir.graph import Constant, parse_shape
from vlmconvert.kinds import NumberType

Part = Literal["values", "scale", "zero_point"]
_CONSTANT = re.compile(
    r'<layer id="(?P<id>\d+)" name="(?P<name>[^"]*)" type="Const"[^>]*>\s*'
    r'<data(?=[^>]*? element_type="(?P<type>\w+)")(?=[^>]*? shape="(?P<shape>[^"]*)")'
    r'[^>]*? offset="(?P<offset>\d+)" size="(?P<size>\d+)"'
)


class Unstreamable(Exception):
    """The weights cannot be told from the graph with certainty. The message completes "because ..."."""


@dataclass(frozen=True)
class Join:
    """Values that lie in the checkpoint as pieces of one length, in one tensor or in several."""

    length: int
    pieces: Sequence[tuple[str, int]]
    """The tensor of each piece, and its start there."""

    def stretches(self, start: int, count: int) -> Iterator[tuple[str, int, int]]:
        """The tensor, the start and the length of each stretch that these values consist of."""
        end = start + count
        while start < end:
            index, within = divmod(start, self.length)
            tensor, first = self.pieces[index]
            taken = min(self.length - within, end - start)
            yield tensor, first + within, taken
            start += taken


@dataclass(frozen=True)
class Binding:
    tensor: str
    transform: str = "copy"
    part: Part | None = None
    """For a quantized tensor, which of its results this constant is."""
    weight: str = ""
    """For a part, the id of the constant that holds the values."""
    join: Join | None = None
    """Set where `tensor` is the model's name for values that the checkpoint does not hold as one tensor."""
    in_codebook: bool = False
    """Whether the values are stored as indices into cb4's table."""


@dataclass(frozen=True)
class Slot(Constant):
    """A constant as the XML states it."""

    id: str
    """The layer's. The body of a loop numbers its layers anew, so there it is made from the slot's place."""

    @property
    def is_in_loop(self) -> bool:
        return not self.id.isdigit()


@dataclass(frozen=True)
class Skeleton:
    xml: Path
    bindings: dict[str, Binding]
    """By layer id. Every other constant is in the .bin, at the offset that the XML gives."""

    @property
    def literals(self) -> Path:
        return self.xml.with_suffix(".bin")

    def slots(self) -> list[Slot]:
        """In the order that OpenVINO writes them."""
        text = self.xml.read_text("utf-8")
        slots = [
            Slot(
                id=match["id"] if text.endswith("\n\t\t", 0, match.start()) else f"slot {place}",
                name=html.unescape(match["name"]),
                type=NumberType.from_ir(match["type"]),
                shape=tuple(size or 0 for size in parse_shape(match["shape"]) or ()),
                offset=int(match["offset"]),
                size=int(match["size"]),
            )
            for place, match in enumerate(_CONSTANT.finditer(text))
        ]
        assert len(slots) == text.count('type="Const"'), "OpenVINO has changed how it writes a constant"
        return slots

    def text_with(self, offsets: list[int]) -> str:
        remaining = iter(offsets)

        def placed(match: re.Match[str]) -> str:
            start, end = (position - match.start() for position in match.span("offset"))
            return f"{match[0][:start]}{next(remaining)}{match[0][end:]}"

        return _CONSTANT.sub(placed, self.xml.read_text("utf-8"))

    def save(self) -> None:
        bindings = {id: asdict(binding) for id, binding in self.bindings.items()}
        self.xml.with_suffix(".json").write_text(json.dumps(bindings), "utf-8")


def files_of(xml: Path) -> list[Path]:
    """Those of a saved skeleton."""
    return [xml, xml.with_suffix(".bin"), xml.with_suffix(".json")]


def load_skeleton(xml: Path) -> Skeleton:
    bindings = {}
    for id, entry in json.loads(xml.with_suffix(".json").read_bytes()).items():
        join = entry.pop("join")
        bindings[id] = Binding(**entry, join=Join(**join) if join else None)
    return Skeleton(xml, bindings)
