"""The YAML at the top of a model card."""

import contextlib
import re
from typing import Any

import yaml

from vlmconvert.core.repository import Repository
from vlmconvert.core.textfiles import decode

CARD = "README.md"
MAX_BYTES = 4 << 20
LICENCE_KEYS = ("license", "license_name", "license_link")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)


def split_card(text: str) -> tuple[dict[str, Any], str]:
    """The metadata and the body. Raises ValueError with a cause that can follow the file's name."""
    if (match := _FRONT_MATTER.match(text)) is None:
        return {}, text
    try:
        metadata = yaml.safe_load(match[1] or "") or {}
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise ValueError(f"has front matter that is not valid YAML: {getattr(error, 'problem', error)}") from error
    if not isinstance(metadata, dict):
        raise ValueError("has front matter that is not a mapping")
    return metadata, text[match.end() :]


def licence_in(metadata: dict[str, Any]) -> dict[str, Any]:
    """Empty unless it names one."""
    if metadata.get("license") in (None, "", [], "unknown"):
        return {}
    values = {key: metadata.get(key) for key in LICENCE_KEYS}
    return {
        key: value
        for key, value in values.items()
        if isinstance(value, str) or (isinstance(value, list) and all(isinstance(item, str) for item in value))
    }


def licence_of(repository: Repository, most_bytes: int) -> dict[str, Any]:
    """From its card, if it has one that can be parsed."""
    with contextlib.suppress(ValueError):
        if CARD in repository.sizes:
            return licence_in(split_card(decode(repository.read(CARD, 0, most_bytes), "replace"))[0])
    return {}
