import transformers

from tests.checkpoints.common import save
from tests.checkpoints.llava import CROP, PROCESSOR, tokenizer_and_settings

GRIDS = {"image_grid_pinpoints": [[56, 112], [112, 56], [112, 112], [168, 56], [56, 168]]}


def create(folder):
    tokenizer, settings = tokenizer_and_settings()
    model = transformers.LlavaNextForConditionalGeneration(transformers.LlavaNextConfig(**settings, **GRIDS))
    images = transformers.LlavaNextImageProcessor(**CROP, **GRIDS)
    save(folder, model, transformers.LlavaNextProcessor(images, tokenizer, **PROCESSOR))
