"""The family of a model in the generic form, made from its facts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL.Image import Image, Resampling

from vlmconvert.families import qwen2_vl
from vlmconvert.families._decoder import Decoder
from vlmconvert.families._encoder import CallGraph, Encoded, Encoder
from vlmconvert.families._facts import Family, Port, Role, Submodel, Window
from vlmconvert.families._imaging import ImageLayout, Imaging, PixelGrid, rows
from vlmconvert.families._pixels import normalized
from vlmconvert.families._settings import Settings, Values
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import ANY_VISION, FLOAT, INTEGER, TEXT_EMBEDDINGS, language
from vlmconvert.families.generic.carried import Carried
from vlmconvert.families.generic.carriers import GENAI_SINCE
from vlmconvert.families.generic.fixed import FixedSize
from vlmconvert.families.generic.native import Native, NativeOrTiles, WithinArea
from vlmconvert.families.generic.pinpoints import ByPinpoints
from vlmconvert.kinds import I32, Correction

GENERIC_TRANSFORMERS = Window("5.27", pin="5.27.1")
PIXEL_NODES = "pixels/"
"""Begins the name of each node that does the image processor's work."""
_VISION_TENSORS = rf"{ANY_VISION}|(^|\.)(mlp_AR|aligner|projection|patch_merge\w*|merger)\."
_LOOSE_TENSORS = r"^(?!.*\.experts\.).*(?<!\.weight)(?<!\.bias)$|pos\w*_embed\w*\.weight$"
"""Tables of positions, and tensors outside any layer. A model's code may slice or scale them."""
_WHOLE_IMAGE = Submodel(
    Role.VISION.value,
    _VISION_TENSORS,
    (Port("pixel_values", FLOAT, 2), Port("image_grid_thw", INTEGER, 2)),
    2,
    weightless_nodes=f"^{PIXEL_NODES}",
    stays_dynamic=True,
)
_CELLS = Submodel("cells", "(?!)", (Port("hidden_states", FLOAT, 2),), 2, stem=Role.VISION.value, stays_dynamic=True)
"""It has no weights. So a recipe finds the encoder under one name, although GenAI loads it from the merger's file."""
_ENCODER_OF_CELLS = replace(
    _WHOLE_IMAGE,
    stem="vision_embeddings_merger",
    inputs=(Port("hidden_states", FLOAT, 2), Port("cu_seq_lens", (I32,), 1), Port("rotary_pos_emb", FLOAT, 2)),
)


@dataclass(frozen=True)
class _Images:
    carried: Carried

    def layout(self, settings: Settings, size: Size, index: int) -> ImageLayout:
        carried = self.carried
        cutting = carried.cutting
        if carried.has_three_axes:
            if max(size) // min(size) > qwen2_vl.WIDEST_ASPECT:
                raise ValueError(f"its long side is more than {qwen2_vl.WIDEST_ASPECT} times its short side")
            size = self.pixel_grid(settings).fitted(size)
        view = cutting.view(size, cutting.limits(settings.preprocessor))
        text = carried.frame.before + rows(carried.rows(size, view), settings) + carried.frame.after
        tile = view.canvas.height // view.grid.height, view.canvas.width // view.grid.width
        pixels = view.canvas if view.has_tiles else view.overview[-1].size
        separators = tuple(before + number for number, (before, _) in enumerate(carried.separators_in(view)))
        return ImageLayout(text, (int(view.images), 3, *tile), pixels=pixels, separators=separators)

    def caps(self, settings: Settings, rows_allowed: int) -> Iterable[dict[str, Any]]:
        return self.carried.cutting.caps(settings.preprocessor, rows_allowed)

    def tile_cap(self, settings: Settings, tiles: int) -> dict[str, Any]:
        return self.carried.cutting.tile_cap(settings.preprocessor, tiles) or {}

    def pixel_grid(self, settings: Settings) -> PixelGrid:
        cutting = self.carried.cutting
        assert isinstance(cutting, WithinArea)
        return cutting.pixel_grid(settings.preprocessor)

    def encode_whole(self, run: CallGraph, settings: Settings, image: Image) -> Encoded:
        pixels = np.asarray(image, np.float32).reshape(-1, 3)
        size = np.array([[1, image.height, image.width]], np.int64)
        return Encoded(run(_WHOLE_IMAGE.name, {"pixel_values": pixels, "image_grid_thw": size}))

    def encode_cells(self, run: CallGraph, settings: Settings, image: Image) -> Encoded:
        grid = self.pixel_grid(settings)
        size = grid.fitted(Size(*image.size))
        cells = Size(size.width // grid.step, size.height // grid.step)
        pixels = normalized(image.resize(size, Resampling.BICUBIC), settings)
        squares = pixels.reshape(3, cells.height, grid.step, cells.width, grid.step).transpose(1, 3, 0, 2, 4)
        count = cells.width * cells.height
        inputs = {
            "hidden_states": squares.reshape(count, -1),
            "cu_seq_lens": np.array([0, count], np.int32),
            "rotary_pos_emb": np.indices((cells.height, cells.width), np.float32).reshape(2, -1).T.copy(),
        }
        return Encoded(run(_ENCODER_OF_CELLS.name, inputs), cells)


def carrier_settings(carried: Carried, values: Values) -> dict[str, Any]:
    """The preprocessor_config.json with which GenAI feeds the graphs."""
    one_token = {"merge_size": 1, "temporal_patch_size": carried.carrier.frames}
    cutting = carried.cutting
    if not (carried.has_three_axes and isinstance(cutting, WithinArea)):
        bytes_as_they_are = {"image_mean": [0] * 3, "image_std": [1 / 255] * 3}
        return {"patch_size": 1, **one_token, "max_image_tokens": 1 << 30, **bytes_as_they_are}
    grid = cutting.pixel_grid(values)
    colours = {key: values.get(key) for key in ("image_mean", "image_std")}
    return {"patch_size": grid.step, **one_token, "min_pixels": grid.least, "max_pixels": grid.most, **colours}


def generic_family(carried: Carried, listed: Family | None) -> Family:
    """`listed` is the family of that name, if there is one. What is known of its checkpoints still holds."""
    submodels: tuple[Submodel, ...] = (language(), TEXT_EMBEDDINGS, _WHOLE_IMAGE)
    if carried.has_three_axes:
        submodels = (language(positions=qwen2_vl.POSITIONS), TEXT_EMBEDDINGS, _ENCODER_OF_CELLS, _CELLS)
    plain = Decoder() if not carried.has_three_axes and not carried.feature_levels else None
    base = listed or Family(carried.model_type, carried.model_type, (), decoder=plain, has_regular_layers=False)
    return replace(
        base,
        submodels=submodels,
        transformers=GENERIC_TRANSFORMERS,
        genai_since=GENAI_SINCE,
        imaging=_imaging(carried),
        corrections=(Correction.LATER_TURNS,) * carried.has_three_axes,
        patch_positions=None,
        older_form=None,
        default_template=base.generic_template,
        carried=carried,
        image_rows_from=Role.VISION,
        vision_attention_in=Role.VISION,
        every_layer_has_kv=False,
        computed_tensors=_LOOSE_TENSORS,
    )


def _imaging(carried: Carried) -> Imaging:
    images = _Images(carried)
    cutting = carried.cutting
    frame = carried.frame
    encoder = Encoder(images.encode_whole, can_be_static=not carried.has_convolutions)
    if carried.has_three_axes:
        encoder = replace(qwen2_vl.ENCODER, encode=images.encode_cells, shapes_follow_image=False)
    return Imaging(
        placeholder=frame.placeholder,
        row_token=frame.row_token,
        markers={frame.row_token: ()},
        layout=images.layout,
        caps=images.caps,
        encoder=encoder,
        tile_cap=None if isinstance(cutting, Native) else images.tile_cap,
        is_tiled=not isinstance(cutting, Native | NativeOrTiles | FixedSize),
        other_marks=tuple(frame.marks),
        repeated_caps=("min_pixels", "max_pixels"),
        settings_in_config=("image_grid_pinpoints",) * isinstance(cutting, ByPinpoints),
        keeps_size=cutting.keeps_size,
        genai_replaces_input=carried.has_three_axes,
        pixel_grid=images.pixel_grid if carried.has_three_axes else None,
        genai_defaults=(),
    )
