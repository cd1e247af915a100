"""Image files of many kinds, each with the picture that a viewer shows."""

import struct

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin

from vlmconvert.core.images import shape_image

RAMP = np.tile(np.linspace(0, 1, 52), (8, 1))
GREY = Image.fromarray(np.rint(RAMP * 255).astype(np.uint8))
SHAPE = shape_image("red", "circle", (40, 24))
SHAPE.paste((0, 0, 0), (0, 0, 16, 16))  # so that each way of turning it differs
TURNED = SHAPE.transpose(Image.Transpose.ROTATE_90)


def exif(*tags):
    """With the orientation that undoes TURNED."""
    tags = [(0x112, 3, 1, b"\6\0\0\0"), *tags]
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(tags)) + entries + bytes(4)


def deep(white, dtype):
    return Image.fromarray((RAMP * white).astype(dtype))


def on_clear_black(mode):
    pixels = np.array(SHAPE.convert("RGBA"))
    pixels[(pixels == 255).all(-1)] = 0
    return Image.fromarray(pixels).convert(mode)


def _fixed(*values):
    return struct.pack(f">{len(values)}i", *(round(value * 65536) for value in values))


D50 = _fixed(0.9642, 1, 0.8249)
LINEAR = b"curv" + bytes(8)


def icc_profile(space, tags, connection=b"XYZ "):
    """As version 2 of the ICC's specification lays one out."""
    start = 132 + 12 * len(tags)
    table = body = b""
    for name, data in tags.items():
        table += struct.pack(">4sII", name, start + len(body), len(data))
        body += data
    header = struct.pack(">I4xI4s4s4s12x4s28x", start + len(body), 0x02100000, b"scnr", space, connection, b"acsp")
    return (header + D50).ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + body


def _cmyk_profile():
    """No ink is white, K is black, and any other ink is the grey with the lightness 50, which is 119 in sRGB."""
    ramp = bytes(range(256))
    corners = bytes([255, 128, 128, 0, 128, 128] + [128, 128, 128, 0, 128, 128] * 7)
    table = (
        b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + _fixed(1, 0, 0, 0, 1, 0, 0, 0, 1) + ramp * 4 + corners + ramp * 3
    )
    return icc_profile(b"CMYK", {b"A2B0": table}, b"Lab ")


# Half of the light is 188 in sRGB. The RGB profile also swaps red and green.
_PRIMARIES = {b"gXYZ": (0.4361, 0.2225, 0.0139), b"rXYZ": (0.3851, 0.7169, 0.0971), b"bXYZ": (0.1431, 0.0606, 0.7141)}
SWAPPING = icc_profile(
    b"RGB ",
    {name: b"XYZ " + bytes(4) + _fixed(*xyz) for name, xyz in _PRIMARIES.items()}
    | dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), LINEAR),
)
# libpng takes no profile that compresses to a few bytes.
LINEAR_GREY = icc_profile(b"GRAY", {b"kTRC": LINEAR, b"cprt": b"text" + bytes(4) + bytes(range(32, 127)) + bytes(1)})


def plain(mode, colour):
    return Image.new(mode, (8, 8), colour)


def second_frame():
    return {"save_all": True, "append_images": [ImageOps.invert(SHAPE)]}


def save_pages(path, pages):
    """Each page is an image and the TIFF's word on it: 1 for a thumbnail, and 2 for a page."""
    with TiffImagePlugin.AppendingTiffWriter(path, new=True) as file:
        for image, kind in pages:
            image.save(file, "TIFF", tiffinfo={254: kind})
            file.newFrame()


RED = plain("RGB", (128, 0, 0))
GREEN = plain("RGB", (0, 188, 0))
SAVED = {
    "16-bit.png": (deep(65535, np.uint16), {}, GREY),
    "16-bit.pgm": (deep(65535, np.uint16), {}, GREY),
    "big-endian.tif": (deep(65535, ">u2"), {}, GREY),
    "float to 1.tif": (deep(1, np.float32), {}, GREY),
    "float to 255.tif": (deep(255, np.float32), {}, GREY),
    "int32 to 255.tif": (deep(255, np.int32), {}, GREY),
    "int32 to 65535.tif": (deep(65535, np.int32), {}, GREY),
    "palette.png": (SHAPE.quantize(), {}, SHAPE),
    "clear.png": (on_clear_black("RGBA"), {}, SHAPE),
    "clear palette.png": (on_clear_black("P"), {}, SHAPE),
    "clear.gif": (on_clear_black("RGBA"), {}, SHAPE),
    "clear grey.png": (on_clear_black("LA"), {}, SHAPE.convert("L")),
    "cmyk.jpg": (SHAPE.convert("CMYK"), {"quality": 100}, SHAPE),
    "cmyk.tif": (SHAPE.convert("CMYK"), {}, SHAPE),
    "turned.png": (TURNED, {"exif": exif()}, SHAPE),
    "turned.tif": (TURNED, {"exif": exif()}, SHAPE),
    "turned.webp": (TURNED, {"exif": exif(), "lossless": True}, SHAPE),
    "resolution as text.jpg": (TURNED, {"exif": exif((0x11A, 2, 3, b"72\0\0"))}, SHAPE),
    "unit as long.jpg": (TURNED, {"exif": exif((0x128, 4, 1, b"\0\0\2\0"))}, SHAPE),
    "turned and clear.png": (on_clear_black("RGBA").transpose(Image.Transpose.ROTATE_90), {"exif": exif()}, SHAPE),
    "from a phone.jpg": (SHAPE, second_frame() | {"format": "MPO", "quality": 100}, SHAPE),
    **{f"profile.{form}": (RED, {"icc_profile": SWAPPING}, GREEN) for form in ("png", "jpg", "tif")},
    "profile.webp": (RED, {"icc_profile": SWAPPING, "lossless": True}, GREEN),
    "profile of a palette.png": (RED.quantize(), {"icc_profile": SWAPPING}, GREEN),
    "profile, half clear.png": (
        plain("RGBA", (128, 0, 0, 128)),
        {"icc_profile": SWAPPING},
        plain("RGB", (127, 221, 127)),
    ),
    "grey profile.png": (plain("L", 128), {"icc_profile": LINEAR_GREY}, plain("L", 188)),
    "16-bit grey profile.png": (plain("I;16", 0x8080), {"icc_profile": LINEAR_GREY}, plain("L", 188)),
    "cmyk profile.jpg": (plain("CMYK", (255, 0, 0, 0)), {"icc_profile": _cmyk_profile()}, plain("L", 119)),
    "cmyk profile.tif": (plain("CMYK", (255, 0, 0, 0)), {"icc_profile": _cmyk_profile()}, plain("L", 119)),
    "broken profile.jpg": (RED, {"icc_profile": SWAPPING[:150]}, RED),
    "profile for other channels.jpg": (RED, {"icc_profile": LINEAR_GREY}, RED),
    "turned.avif": (TURNED, {"exif": exif(), "quality": 100}, SHAPE),
}
