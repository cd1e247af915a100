"""Learn from the real processor which tokens stand around and between an image's rows."""

import itertools
import operator
from dataclasses import replace
from typing import Any

from vlmconvert.families import Carried, Frame, Size, View
from vlmconvert.families.generic.native import Native
from vlmconvert.families.generic.pinpoints import ByPinpoints

from .asking import Asker
from .obstacles import Obstacle


def with_frame(carried: Carried, asker: Asker, config: Any, prompts: dict[Size, list[int]]) -> Carried:
    """`prompts` are the processor's ids for some sizes, to which the result is held. Raises Obstacle."""
    cutting = carried.cutting
    row = getattr(config, "image_token_id", -1)
    seen = [(size, cutting.view(size, cutting.limits(cutting.values)), ids) for size, ids in prompts.items()]
    for changes, size in cutting.examples():
        limits = cutting.limits(carried.settings_with(changes))
        seen.append((size, cutting.view(size, limits), asker.ask(size, changes).ids))
    if not all(row in ids for *_, ids in seen):
        raise Obstacle("its processor does not mark an image's place with the image token of config.json")

    written = asker.written
    first = seen[0][2]
    lead = min(_shared(written, first), first.index(row))
    tail = min(_shared(written[lead:][::-1], first[::-1]), first[::-1].index(row))
    if carried.has_three_axes and lead == first.index(row):  # GenAI finds an image by the token on each side of it
        lead -= 1
        tail -= 1
    blocks = [(size, view, ids[lead : len(ids) - tail]) for size, view, ids in seen]
    before = _common_start([block for *_, block in blocks], row, asker.tokenizer)
    after = _common_start([block[::-1] for *_, block in blocks], row, asker.tokenizer)[::-1]
    special = asker.tokenizer.added_tokens_decoder
    if carried.has_three_axes and not all(len(side) == 1 and side[0] in special for side in (before, after)):
        raise Obstacle("GenAI gives positions in three axes only to an image that has one special token on each side")
    inner = [(size, view, block[len(before) : len(block) - len(after)]) for size, view, block in blocks]

    def spelled(ids: list[int]) -> str:
        return str(asker.tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    used = {id for *_, ids in seen for id in ids}
    spare = next((id for id in (getattr(config, "video_token_id", -1), *special) if id in special.keys() - used), row)
    marks = sorted({id for *_, block in blocks for id in block} & special.keys())
    frame = Frame(
        placeholder=spelled(written[lead : len(written) - tail]),
        before=spelled(before),
        row_token=spelled([row]),
        after=spelled(after),
        spare_token=spelled([spare]),
        marks=[spelled([id]) for id in marks],
    )
    if not frame.placeholder or asker.prompt.count(frame.placeholder) != 1:
        raise Obstacle("its chat template does not write one placeholder for an image")
    return _with_separators(replace(carried, frame=frame), inner, row)


def _shared(first: list[int], second: list[int]) -> int:
    return len(list(itertools.takewhile(bool, map(operator.eq, first, second))))


def _common_start(blocks: list[list[int]], row: int, tokenizer: Any) -> list[int]:
    """It stays in the prompt as text. So it must not end inside a word that goes on otherwise in some block."""
    start = blocks[0][: min(blocks[0].index(row), *(_shared(blocks[0], block) for block in blocks))]
    while start and start[-1] not in tokenizer.added_tokens_decoder and any(b[len(start)] != row for b in blocks):
        start.pop()
    return start


def _with_separators(carried: Carried, blocks: list[tuple[Size, View, list[int]]], row: int) -> Carried:
    cutting = carried.cutting
    found = [(size, view, block.count(row), _separators(block, row)) for size, view, block in blocks]
    _, view, features, separators = found[0]
    tile_rows = features // int(view.images)
    if isinstance(cutting, ByPinpoints):
        tile_rows = cutting.values.count("processor.num_image_tokens")
    if isinstance(cutting, Native):
        frame = replace(carried.frame, line_end=[id for before, id in separators if before == separators[0][0]])
    else:
        frame = replace(carried.frame, separators={str(view.grid): each for _, view, _, each in found if each})

    carried = replace(carried, tile_rows=tile_rows, frame=frame)
    for size, view, features, separators in found:
        if (cutting.features(size, view, tile_rows), carried.separators_in(view)) != (features, separators):
            raise Obstacle(f"its processor writes the tokens of an image of {size} in a way that no graph here has")
    if carried.has_three_axes and frame.separator_ids:
        raise Obstacle("GenAI gives positions in three axes only to an image with no token between its rows")
    return carried


def _separators(block: list[int], row: int) -> list[list[int]]:
    others = [(place, id) for place, id in enumerate(block) if id != row]
    return [[place - number, id] for number, (place, id) in enumerate(others)]
