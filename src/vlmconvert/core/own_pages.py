"""Tell a report page that may be replaced from a file that someone made or edited."""

import hashlib
import re
from pathlib import Path

_CHECKSUM = re.compile(rb"<!-- vlmconvert sha256 ([0-9a-f]{64}) -->\n")
_WITHOUT_CHECKSUM = re.compile(rb"(?s)<!doctype html>\n.{0,2000}: vlmconvert report</title>.*</html>\n?")
_MAX_BYTES = 64 << 20


def sealed_page(data: bytes) -> bytes:
    """Return a page with its checksum at the end."""
    return data + f"<!-- vlmconvert sha256 {hashlib.sha256(data).hexdigest()} -->\n".encode()


def is_own_page(path: Path) -> bool:
    """The pages of earlier releases have no checksum, and are known by their title and their end."""
    try:
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            return False
        data = path.read_bytes()
    except OSError:
        return False
    if found := _CHECKSUM.search(data):
        return found.end() == len(data) and hashlib.sha256(data[: found.start()]).hexdigest() == found[1].decode()
    return bool(_WITHOUT_CHECKSUM.fullmatch(data))
