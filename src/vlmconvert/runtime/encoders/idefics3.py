import numpy as np
from PIL.Image import Image, Resampling

from vlmconvert.families import Settings, Size, idefics3
from vlmconvert.runtime.encoders import CallGraph, Encoded, bucketed_positions, normalized, tiles

ONE_SIZE = False


def encode(run: CallGraph, settings: Settings, image: Image) -> Encoded:
    edge, patch = idefics3.tile_edge(settings), settings.config.count("vision_config.patch_size", 32)
    grid = idefics3.grid(settings, Size(*image.size))
    image = image.resize(idefics3.scaled(settings, Size(*image.size)), Resampling.LANCZOS)
    image = image.resize((grid.width * edge, grid.height * edge), Resampling.LANCZOS)
    parts = (
        [image] if grid == (1, 1) else [*tiles(image, Size(edge, edge)), image.resize((edge, edge), Resampling.LANCZOS)]
    )

    patches = Size(edge // patch, edge // patch)
    buckets = settings.config.count("vision_config.image_size", edge) // patch
    constant = {
        "patch_attention_mask": np.ones((1, *patches), bool),
        # transformers 4.57 shrinks the coordinates by this much, which moves most patches down by one position.
        "patch_position_ids": bucketed_positions(patches, buckets, shrink=1 - 1e-6),
    }
    rows = [
        run("vision_embeddings", {"pixel_values": normalized(part, settings)[None], **constant})[0] for part in parts
    ]
    return Encoded(np.concatenate(rows))
