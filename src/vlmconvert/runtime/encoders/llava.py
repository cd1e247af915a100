from PIL.Image import Image, Resampling

from vlmconvert.families import Settings, llava
from vlmconvert.runtime.encoders import CallGraph, Encoded, normalized

ONE_SIZE = False


def encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    crop, short = llava.crop(settings), settings.preprocessor.count("size.shortest_edge", 336)
    width, height = (max(short, short * side // min(image.size)) for side in image.size)
    left, top = (width - crop.width) // 2, (height - crop.height) // 2
    tile = image.resize((width, height), Resampling.BICUBIC).crop((left, top, left + crop.width, top + crop.height))
    return Encoded(run("vision_embeddings", {"pixel_values": normalized(tile, settings)[None]})[0])
