"""What the name of a column says about its cells."""

import functools
import re

PROMPT = ("prompt", "question", "query", "instruction", "text")
CONVERSATION = ("messages", "conversations", "conversation", "texts")
IMAGE = re.compile(
    r"(?:(?:decoded)?image|img|picture|photo|file|path|media)s?(?:file|name|path|filename|localname|url)?s?\d*"
)
ANSWER = re.compile(
    r"(?:(?:expected|accepted|correct|reference)?answer|expected|groundtruth|reference|label|target)s?\d*"
)
REPLY = ("response", "output", "completion", "chosen", "solution", "multiplechoiceanswer", "transcription", "caption")
"""The first of these holds the answer if no column is named as one."""
SYSTEM = ("system", "systemprompt")
NAME_THEM = "Name the columns `image` and `prompt`."
_LONGEST_NAME = 100


@functools.lru_cache(maxsize=1024)
def key_of(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name)[:_LONGEST_NAME].lower())


def is_known(name: object) -> bool:
    """Whether it holds a prompt, a conversation or an image."""
    return key_of(name) in (*PROMPT, *CONVERSATION) or bool(IMAGE.fullmatch(key_of(name)))


def is_blank(cell: object) -> bool:
    return cell is None or cell == [] or (isinstance(cell, str) and not cell.strip())
