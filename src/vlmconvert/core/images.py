"""Open a user's image as it looks on their screen, and draw simple ones."""

import base64
import io
import warnings
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps, UnidentifiedImageError

from vlmconvert.core.errors import UsageError

MOST_PIXELS = 120_000_000
_COLOURS = {"red": (220, 30, 30), "blue": (30, 60, 220), "green": (30, 160, 60), "yellow": (245, 210, 20)}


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


def thumbnail(image: Image.Image) -> str:
    """Return a small JPEG in base64."""
    image.thumbnail((240, 240))
    data = io.BytesIO()
    image.save(data, "JPEG", quality=80)
    return base64.b64encode(data.getvalue()).decode()
