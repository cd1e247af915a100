import transformers

from tests.checkpoints.common import save
from tests.checkpoints.llava import CROP, PROCESSOR, tokenizer_and_settings
from tests.checkpoints.llava_next import GRIDS


def create(folder):
    tokenizer, settings = tokenizer_and_settings()
    # The processor takes no other class.
    named = tokenizer.special_tokens_map | {"unk_token": None, "chat_template": tokenizer.chat_template}
    tokenizer = transformers.LlamaTokenizerFast(tokenizer_object=tokenizer.backend_tokenizer, **named)
    tokenizer.add_tokens(["<video>"], special_tokens=True)
    video = tokenizer.convert_tokens_to_ids("<video>")
    config = transformers.LlavaNextVideoConfig(**settings, **GRIDS, video_token_index=video)
    images = transformers.LlavaNextImageProcessor(**CROP, **GRIDS)
    videos = transformers.LlavaNextVideoVideoProcessor(**CROP)
    processor = transformers.LlavaNextVideoProcessor(videos, images, tokenizer, **PROCESSOR)
    save(folder, transformers.LlavaNextVideoForConditionalGeneration(config), processor)
