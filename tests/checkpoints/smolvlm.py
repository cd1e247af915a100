import transformers

from tests.checkpoints.common import save
from tests.checkpoints.idefics3 import TEMPLATE, TILES, tokenizer_and_settings


def create(folder):
    tokenizer, settings = tokenizer_and_settings()
    model = transformers.SmolVLMForConditionalGeneration(transformers.SmolVLMConfig(**settings))
    images, videos = transformers.SmolVLMImageProcessor(**TILES), transformers.SmolVLMVideoProcessor()
    processor = transformers.SmolVLMProcessor(images, tokenizer, videos, image_seq_len=16, chat_template=TEMPLATE)
    save(folder, model, processor)
