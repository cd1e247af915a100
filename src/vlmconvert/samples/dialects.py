"""What single trainers and benchmarks mean by their own columns, rewritten into the columns that all tables share.

Their names are matched exactly, as those tools do.
"""

import contextlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.samples import accepted
from vlmconvert.samples.choices import LETTERS, as_list
from vlmconvert.samples.columns import CONVERSATION, IMAGE, REPLY, is_blank, key_of
from vlmconvert.samples.held_images import saved
from vlmconvert.samples.image_cells import images_in, no_file

_ByColumn = dict[Any, Any]
_NUMBERED_IMAGE = re.compile(r"<image (\d)>")
_MARK_AT_AN_END = re.compile(r"^\s*<image \d>|<image \d>\s*$")
_FILE_NAMES = re.compile(r".+_file_names?")


def unwrapped(cells: Any) -> Any:
    """A line for OpenAI's Batch API holds its messages in `body`, and TRL's preferences may hold them in `chosen`."""
    if isinstance(cells, dict) and isinstance(cells.get("body"), dict) and "custom_id" in cells:
        return {"messages": cells["body"].get("messages")}
    if (
        isinstance(cells, dict)
        and isinstance(cells.get("chosen"), list)
        and not cells.keys() & {"prompt", *CONVERSATION}
    ):
        return {"messages" if name == "chosen" else name: cell for name, cell in cells.items()}
    return cells


@dataclass
class Dialects:
    """For the records of one table, in their order."""

    name: str
    _images: dict[str, list[Path]] = field(default_factory=dict)
    _answers_are_indices: bool = False

    def renamed(self, cells: Any) -> Any:
        """An image folder's metadata may call a column of images `NAME_file_name`."""
        if not isinstance(cells, dict) or PurePosixPath(self.name).stem != "metadata":
            return unwrapped(cells)
        return {
            f"file_name{number}" if _FILE_NAMES.fullmatch(str(name)) else name: cell
            for number, (name, cell) in enumerate(cells.items())
        }

    def rewritten(self, cells: _ByColumn) -> _ByColumn:
        """Raises UsageError for a record that cannot be asked."""
        if "page_ids" in cells and not any(IMAGE.fullmatch(key_of(name)) for name in cells):
            raise UsageError("it names its pages by `page_ids`.", "List their files under `images`.")
        if self.name.lower().endswith(".tsv") and isinstance(cells.get("index"), str) and "question" in cells:
            cells = self._of_vlmevalkit(cells)
        if "options" in cells:
            cells = self._with_letter(cells)
        for rewrite in (_without_source_address, _with_cited_images, _with_objects, _with_verdict, _of_donut):
            cells = rewrite(cells)
        return cells

    def _of_vlmevalkit(self, cells: _ByColumn) -> _ByColumn:
        """An image that rows share is stored once, and the others name that row. A bar divides no answers."""
        cells = dict(cells)
        index = cells.pop("index").removesuffix(".0")  # as pandas writes a column with a gap
        if shared := self._images.get(cells.get("image", "").removesuffix(".0")):
            cells["image"] = [path.read_bytes() for path in shared]
        elif held := [each for each in images_in([cells.get("image")], no_file) if isinstance(each, bytes)]:
            self._images[index] = list(map(saved, held))
            cells["image"] = held
        elif cells.get("image", "").isdigit() and cells.get("image_path"):
            del cells["image"]
        if answer := cells.get("answer"):
            cells["answer"] = accepted.in_list_cell(answer, "the answer") or [answer]
        return cells

    def _with_letter(self, cells: _ByColumn) -> _ByColumn:
        """AI2D writes the option's index as a text, and MMMU writes several answers as Python does."""
        options = list(map(str, as_list(cells["options"]) or ()))
        answer = cells.get("answer")
        if not isinstance(answer, str):
            return cells
        if not options:
            return cells | {"answer": accepted.in_list_cell(answer, "the answer") or answer}
        is_index = isinstance(cells["options"], list) and answer in map(str, range(len(options[: len(LETTERS)])))
        self._answers_are_indices |= is_index and answer not in options
        return cells | {"answer": LETTERS[int(answer)]} if is_index and self._answers_are_indices else cells


def _without_source_address(cells: _ByColumn) -> _ByColumn:
    """InfographicVQA also tells where each image came from."""
    if "image_local_name" not in cells:
        return cells
    return {name: cell for name, cell in cells.items() if name != "image_url"}


def _with_cited_images(cells: _ByColumn) -> _ByColumn:
    """MMMU cites `<image 2>` in a question or an option, and has further images for its explanation."""
    texts = {name: cells[name] for name in ("question", "options", *LETTERS) if isinstance(cells.get(name), str)}
    cited = set(_NUMBERED_IMAGE.findall(" ".join(texts.values())))
    if not cited:
        return cells
    if len(cited) == 1 and "question" in texts:
        texts["question"] = _MARK_AT_AN_END.sub("", texts["question"])
    unused = {f"image_{number}" for number in range(int(max(cited)) + 1, 10)}
    kept = {name: cell for name, cell in cells.items() if name not in unused}
    return kept | {name: _NUMBERED_IMAGE.sub(r"image \1", text) for name, text in texts.items()}


def _with_objects(cells: _ByColumn) -> _ByColumn:
    """ms-swift fills in `<ref-object>` and `<bbox>`. It writes a box in the form that the model knows."""
    messages = cells.get("messages")
    if not (isinstance(cells.get("objects"), dict) and isinstance(messages, list)):
        return cells
    names = iter(as_list(cells["objects"].get("ref")) or ())
    filled = []
    for message in messages:
        text = message.get("content") if isinstance(message, dict) else None
        if not isinstance(text, str):
            filled.append(message)
        elif "<bbox>" not in text:
            filled.append(message | {"content": re.sub("<ref-object>", lambda _: str(next(names, "object")), text)})
        elif message is not messages[-1] or message.get("role") != "assistant":
            raise UsageError("its question or an earlier turn holds a <bbox>.", "Write the box as the model reads it.")
    return cells | {"messages": filled, "objects": None}


def _with_verdict(cells: _ByColumn) -> _ByColumn:
    """For KTO, a boolean says whether the reply beside it is a good one."""
    verdict = next((name for name in ("label", "kto_tag") if isinstance(cells.get(name), bool)), None)
    replies = [name for name in REPLY if not is_blank(cells.get(name))]
    chats = [name for name in CONVERSATION if _ends_with_reply(cells.get(name))]
    if verdict is None or not (replies or chats):
        return cells
    if cells[verdict]:
        return cells | {verdict: None}
    return cells | dict.fromkeys([verdict, *replies]) | {name: cells[name][:-1] for name in chats}


def _ends_with_reply(messages: Any) -> bool:
    last = messages[-1] if messages and isinstance(messages, list) else None
    return isinstance(last, dict) and (last.get("role") or last.get("from")) in ("assistant", "gpt")


def _of_donut(cells: _ByColumn) -> _ByColumn:
    """The answer is one part of `ground_truth`."""
    with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
        truth = json.loads(cells["ground_truth"])
        parses = [truth["gt_parse"]] if "gt_parse" in truth else truth["gt_parses"]
        return cells | {"ground_truth": [json.dumps(parse, ensure_ascii=False) for parse in parses]}
    return cells
