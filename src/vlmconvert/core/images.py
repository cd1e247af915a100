"""Open a user's image as it looks on their screen, and draw simple ones."""

import base64
import contextlib
import io
import re
import warnings
from pathlib import Path

from PIL import Image, ImageChops, ImageCms, ImageDraw, ImageOps, TiffImagePlugin, UnidentifiedImageError

from vlmconvert.core.errors import UsageError
from vlmconvert.core.repository import read_range

MOST_PIXELS = 120_000_000
_COLOURS = {"red": (220, 30, 30), "blue": (30, 60, 220), "green": (30, 160, 60), "yellow": (245, 210, 20)}
# Some of these cannot be read. They are listed so that such a file is refused, and not left out of a folder.
_IMAGE_NAME = re.compile(
    r"\.(a?png|jpe?g|jpe|jfif|webp|avif|bmp|gif|tiff?|jp2|p[bgpn]m|tga|hei[cf]|hif|jxl|svg|exr|hdr|dcm|dng|cr[23]|nef|arw)\Z",
    re.IGNORECASE,
)
_SAVE_AS = "Save it as an 8-bit PNG or JPEG."
# By their first bytes, since phones and scanners save them under any name.
_OTHER_IMAGES = {
    rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)": (
        "a HEIC image",
        "Convert it to JPEG, as with `heif-convert FILE photo.jpg`.",
    ),
    rb"\xff\x0a|\0\0\0\x0cJXL ": ("a JPEG XL image", "Convert it to PNG, as with `djxl FILE photo.png`."),
}
_OTHER_MEDIA = {
    **_OTHER_IMAGES,
    rb"%PDF": ("a PDF", "Read it with `run --samples`, or save each page, as with `pdftoppm -png -r 150 FILE page`."),
    rb"....ftyp(?!avi[fs]|M4A|crx)|\x1aE\xdf\xa3|RIFF....AVI ": (
        "a video",
        "Save a frame as an image, as with `ffmpeg -i FILE -frames:v 1 frame.png`.",
    ),
}
# Pillow recognises these formats, but they hold data or video.
_NOT_IMAGES = ("BUFR", "GRIB", "HDF5", "MPEG")
# The values that may stand for white. Floats and 32-bit integers have no fixed range, so the first that fits is taken.
_WHITES = {"F": (1, 255), "I": (255, 65535)}
_WHITE_OF_16_BITS = 65535
_DARKEST_SHARE = 1 / 16
_PROFILED_MODES = {"L": "L", "LA": "L", "CMYK": "CMYK"}
# Their further frames are a phone's preview or depth map, or the layers of the picture.
_ALWAYS_ONE_PICTURE = ("MPO", "PSD")
_TIFF_SUBFILE_TYPE = 254
_TIFF_THUMBNAIL_OR_MASK = 0b101
_TIFF_PHOTOMETRIC = 262
_TIFF_WHITE_IS_ZERO = 0


def is_image_name(name: str) -> bool:
    return bool(_IMAGE_NAME.search(name))


def is_image_file(path: Path) -> bool:
    """Whether the name or the content says that the file is an image. It may still be one that cannot be read."""
    if is_image_name(path.name):
        return True
    if not path.is_file():
        return False
    start = read_range(path, 0, 16)
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as stored:
            return stored.format not in _NOT_IMAGES
    except Image.DecompressionBombError:
        return True
    except Exception:
        return any(re.match(signature, start, re.DOTALL) for signature in _OTHER_IMAGES)


def refuse_other_medium(path: Path) -> None:
    if path.is_file():
        _refuse_by_signature(path, read_range(path, 0, 16))


def _refuse_by_signature(path: Path, start: bytes) -> None:
    for signature, (kind, fix) in _OTHER_MEDIA.items():
        if re.match(signature, start, re.DOTALL):
            raise UsageError(f"{path} is {kind}, which vlmconvert does not read.", fix)


def open_image(path: Path, frame: int | None = None) -> Image.Image:
    """Return the file's one picture in 8-bit sRGB, upright, with transparency on white. `path` may be a pipe."""
    try:
        with path.open("rb") as file:
            return _decode(file, path, frame)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"The image {path} cannot be read: {reason}.", "Check the path and the file.") from error


def decode_image(data: bytes, name: str) -> Image.Image:
    """As `open_image`, for a file's bytes."""
    return _decode(io.BufferedReader(io.BytesIO(data)), Path(name))


def tiff_pages(path: Path) -> list[int]:
    """The frames that are pages. Empty for any other file, and for a damaged one."""
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"), Image.open(path) as stored:
        return _pages_of(stored) if isinstance(stored, TiffImagePlugin.TiffImageFile) else []
    return []


def _decode(file: io.BufferedReader, path: Path, frame: int | None = None) -> Image.Image:
    too_large = UsageError(f"{path} has more than {MOST_PIXELS // 10**6} million pixels.", "Scale it down.")
    start = file.peek(16)
    if not start:
        raise UsageError(f"The image {path} is empty.", "Check the file. A pipe can be read only once.")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file) as stored:
            if frame is None:
                _seek_only_picture(stored, path)
            else:
                stored.seek(frame)
            if stored.width * stored.height > MOST_PIXELS:
                raise too_large
            return _as_shown(stored, path)
    except UsageError:
        raise
    except Image.DecompressionBombError as error:
        raise too_large from error
    except UnidentifiedImageError as error:
        _refuse_by_signature(path, start)
        raise UsageError(f"{path} is not an image that vlmconvert can read.", _SAVE_AS) from error
    except Exception as error:  # for a damaged file, each of Pillow's decoders raises types of its own
        _refuse_by_signature(path, start)
        fix = "Check that the file is complete, or save it again as PNG or JPEG."
        raise UsageError(f"The image {path} cannot be read: {str(error).rstrip('.')}.", fix) from error


def _seek_only_picture(stored: Image.Image, path: Path) -> None:
    """Refuse several pages or frames, since an answer about the first would pass for one about all."""
    frames = getattr(stored, "n_frames", 1)
    if frames == 1 or stored.format in _ALWAYS_ONE_PICTURE:
        return
    if not isinstance(stored, TiffImagePlugin.TiffImageFile):
        command = "ffmpeg -i FILE -fps_mode passthrough" if stored.format == "PNG" else "magick FILE -coalesce"
        fix = f"Save each frame as an image, as with `{command} frame-%d.png`, and use those that you need."
        raise UsageError(f"{path} is an animation of {frames:,} frames, and not one picture.", fix)
    pages = _pages_of(stored)
    if len(pages) > 1:
        fix = "Save each page as an image, as with `magick FILE page-%d.png`, and use those that you need."
        raise UsageError(f"{path} has {len(pages):,} pages, and is not one picture.", fix)
    stored.seek(pages[0] if pages else 0)


def _pages_of(stored: TiffImagePlugin.TiffImageFile) -> list[int]:
    pages = []
    for frame in range(stored.n_frames):
        stored.seek(frame)
        if not stored.tag_v2.get(_TIFF_SUBFILE_TYPE, 0) & _TIFF_THUMBNAIL_OR_MASK:
            pages.append(frame)
    return pages


def as_shown(image: Image.Image) -> Image.Image:
    """For an image that the caller has opened, which stays as it is."""
    return _as_shown(image.copy(), Path(getattr(image, "filename", "") or "The image"))


def as_png(image: Image.Image) -> bytes:
    data = io.BytesIO()
    image.save(data, "PNG", compress_level=1)
    return data.getvalue()


def _as_shown(image: Image.Image, path: Path) -> Image.Image:
    image.load()
    profile = image.info.get("icc_profile")
    # Pillow turns the pixels first. It then writes the other tags back, which fails if a camera got one wrong.
    with contextlib.suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        image = _in_8_bits(image, path)
    shown = _in_srgb(image, profile)
    if image.has_transparency_data:
        shown = Image.composite(shown, Image.new("RGB", image.size, "white"), image.convert("RGBA"))
    shown.info.clear()
    return shown


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Like a viewer, this ignores a profile that is broken or is for other channels."""
    if profile:
        colours = image.convert(_PROFILED_MODES.get(image.mode, "RGB"))
        with contextlib.suppress(ImageCms.PyCMSError, TypeError):
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.buildTransform(io.BytesIO(profile), srgb, colours.mode, "RGB").apply(colours)
    return image.convert("RGB")


def _in_8_bits(grey: Image.Image, path: Path) -> Image.Image:
    """Scale deep grey values, which Pillow would clip. Where the scale would be a guess, the image is refused."""
    import numpy as np  # few images need it

    values = np.asarray(grey)
    lowest = values.min()
    highest = values.max()
    white = next((white for white in _WHITES.get(grey.mode, [_WHITE_OF_16_BITS]) if highest <= white), None)
    if white is None or lowest < 0 or 0 < highest < white * _DARKEST_SHARE:
        message = f"{path} has grey values from {lowest:g} to {highest:g}, so it is unclear which value is white."
        raise UsageError(message, _SAVE_AS)
    scaled = np.rint(values * np.float32(255 / white)).astype(np.uint8)
    if "transparency" in grey.info:
        scaled[values == grey.info["transparency"]] = 255
    image = Image.fromarray(scaled)
    is_negative = getattr(grey, "tag_v2", {}).get(_TIFF_PHOTOMETRIC) == _TIFF_WHITE_IS_ZERO
    return ImageChops.invert(image) if is_negative else image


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
