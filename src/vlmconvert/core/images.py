"""Open a user's image as it looks on their screen, and draw simple ones."""

import base64
import io
import re
import warnings
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps, UnidentifiedImageError

from vlmconvert.core.errors import UsageError
from vlmconvert.core.repository import read_range

MOST_PIXELS = 120_000_000
_COLOURS = {"red": (220, 30, 30), "blue": (30, 60, 220), "green": (30, 160, 60), "yellow": (245, 210, 20)}
_EXTRACT_FRAME = "Save a frame as an image, as with `ffmpeg -i FILE -frames:v 1 frame.png`."
# By their first bytes, since phones and scanners save them under any name.
_OTHER_MEDIA = {
    rb"%PDF": ("a PDF", "Save each page as an image, as with `pdftoppm -png -r 150 FILE page`."),
    rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)": (
        "a HEIC image",
        "Convert it to JPEG, as with `heif-convert FILE photo.jpg`.",
    ),
    rb"....ftyp(?!avi[fs]|M4A|crx)|\x1aE\xdf\xa3|RIFF....AVI ": ("a video", _EXTRACT_FRAME),
}


def refuse_other_medium(path: Path) -> None:
    start = read_range(path, 0, 16) if path.is_file() else b""
    for signature, (kind, fix) in _OTHER_MEDIA.items():
        if re.match(signature, start, re.DOTALL):
            raise UsageError(f"{path} is {kind}, which vlmconvert does not read.", fix)


def open_image(path: Path) -> Image.Image:
    """8-bit RGB, turned upright, with transparency on white."""
    too_large = UsageError(f"{path} has more than {MOST_PIXELS // 10**6} million pixels.", "Scale it down.")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as stored:
            if stored.width * stored.height > MOST_PIXELS:
                raise too_large
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I"):  # converting would clip 16-bit grey to white
                image = image.convert("I").point(lambda value: value / 257).convert("L")
            if not image.has_transparency_data:
                return image.convert("RGB")
            return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    except Image.DecompressionBombError as error:
        raise too_large from error
    except UnidentifiedImageError as error:
        refuse_other_medium(path)
        raise UsageError(f"{path} is not an image that can be read.", "Save it as PNG, JPEG or WebP.") from error
    except (OSError, ValueError, SyntaxError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"The image {path} cannot be read: {reason}.", "Check the path and the file.") from error


def shape_image(colour: str, shape: str, size: tuple[int, int]) -> Image.Image:
    """A circle or a square on white."""
    image = Image.new("RGB", size, "white")
    x = size[0] / 2
    y = size[1] / 2
    reach = min(size) * 0.3
    draw = ImageDraw.Draw(image)
    (draw.ellipse if shape == "circle" else draw.rectangle)(
        (x - reach, y - reach, x + reach, y + reach), _COLOURS[colour]
    )
    return image


def thumbnail(image: Image.Image, edge: int = 240) -> str:
    """Return a small JPEG in base64."""
    image.thumbnail((edge, edge))
    data = io.BytesIO()
    image.save(data, "JPEG", quality=80)
    return base64.b64encode(data.getvalue()).decode()
