from PIL.Image import Image, Resampling

from vlmconvert.families import Settings, gemma3
from vlmconvert.runtime.encoders import CallGraph, Encoded, normalized

ONE_SIZE = False


def encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    pixels = normalized(image.resize(gemma3.resized(settings), Resampling.BILINEAR), settings)
    return Encoded(run("vision_embeddings", {"pixel_values": pixels[None]})[0])
