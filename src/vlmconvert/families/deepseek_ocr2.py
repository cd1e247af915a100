"""DeepSeek-OCR 2. One encoder takes the whole image, and a second the tiles of a large one."""

import math

from vlmconvert.families import got_ocr2
from vlmconvert.families._facts import Family, Submodel, Window
from vlmconvert.families._imaging import ImageLayout, Imaging, nearest_grid, rows
from vlmconvert.families._settings import Settings
from vlmconvert.families._size import Size
from vlmconvert.families._submodels import PIXELS, TEXT_EMBEDDINGS, language, vision

_PIXELS_PER_TOKEN = 64
_MOST_TILES = 64
# The model was trained on the start token, the image, a line end and the task, with no roles.
_TEMPLATE = """\
{{ bos_token }}
{%- for message in messages %}
{%- if message['content'] is string %}{{ message['content'] }}
{%- else %}{% for part in message['content'] %}
{%- if part['type'] == 'image' %}<image>{{ '\\n' }}{% else %}{{ part['text'] }}{% endif %}
{%- endfor %}{% endif %}
{%- if message['role'] == 'assistant' %}{{ eos_token }}{% endif %}
{%- endfor %}"""


def layout(settings: Settings, size: Size, index: int) -> ImageLayout:
    if index and settings.genai:
        raise ValueError("GenAI takes one image in a prompt for this family")
    values = settings.preprocessor
    whole = values.count("size.height", 1024)
    edge = values.count("tile_size", 768)
    grid = Size(0, 0)
    if values.get("crop_to_patches") is not False and max(size) > edge:
        most = values.count("max_patches", 6, most=_MOST_TILES)
        counts = range(values.count("min_patches", 2, most=most), most + 1)
        grid = nearest_grid(size, edge, counts, genai=settings.genai)
    in_tiles = grid.width * grid.height * math.ceil(edge / _PIXELS_PER_TOKEN) ** 2
    count = in_tiles + math.ceil(whole / _PIXELS_PER_TOKEN) ** 2 + 1  # the last is a learned separator
    pixels = Size(grid.width * edge, grid.height * edge) if in_tiles else Size(whole, whole)
    return ImageLayout(rows(count, settings), (1, 3, whole, whole), pixels=pixels)


FAMILY = Family(
    "deepseek_ocr2",
    "DeepSeek-OCR 2",
    (language(), TEXT_EMBEDDINGS, vision(), Submodel("vision_embeddings_tiles", r"(?!)", (PIXELS,))),
    transformers=Window("5.11", pin="5.11.0"),
    genai_since="2026.4",
    takes_one_image=True,
    tag_lacks_line_end=True,
    optimum_needs_template=False,
    default_template=_TEMPLATE,
    imaging=Imaging(
        "<image>", "<image>", {"<image>": ("image_token_id",)}, layout, genai_suffix="\n", genai_defaults=()
    ),
    learned_values=(("view_separator", None),),
    computed_tensors=rf"{got_ocr2.RELATIVE_POSITIONS}|\.pos_embed$",
    has_regular_layers=False,
    evidence="random weights",
)
