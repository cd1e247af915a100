"""Render the pages of a PDF, with PDFium."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from PIL.Image import Image

from vlmconvert.core.errors import UsageError
from vlmconvert.families import Size

SeenAs = Callable[[Size], Size | None]
"""The size in which the model sees an image, where that is known."""
_SHARPEST = 300 / 72
_USUAL = 150 / 72
"""In pixels for each point."""
_LONGEST_SIDE = 8192


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pypdfium2

    try:
        with contextlib.closing(pypdfium2.PdfDocument(path)) as document:
            document.init_forms()  # or what has been typed into a form would be missing
            yield document
    except (pypdfium2.PdfiumError, OSError) as error:
        fix = "Check that the file is whole and has no password."
        raise UsageError(f"The PDF {path} cannot be read: {str(error).rstrip('.')}.", fix) from error


def count_pages(path: Path) -> int:
    with _opened(path) as document:
        return len(document)


def render(path: Path, index: int, seen_as: SeenAs) -> Image:
    """As large as the model sees it, up to 300 dpi."""
    with _opened(path) as document:
        page = document[index]
        width, height = page.get_size()
        most = min(_SHARPEST, _LONGEST_SIDE / max(width, height, 1))
        seen = seen_as(Size(max(1, round(width * most)), max(1, round(height * most))))
        scale = max(seen.width / width, seen.height / height) if seen else _USUAL
        image: Image = page.render(min(scale, most)).to_pil().convert("RGB")
        return image
