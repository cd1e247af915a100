import transformers

from tests.checkpoints import llava
from tests.checkpoints.common import save
from tests.checkpoints.standins.maira2 import MairaStandin, MairaStandinConfig, MairaStandinProcessor


def create(folder):
    tokenizer, settings = llava.tokenizer_and_settings()
    encoder = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 56}
    settings["vision_config"] = transformers.Dinov2Config(**encoder, patch_size=14, reshape_hidden_states=False)
    MairaStandinConfig.register_for_auto_class()
    MairaStandin.register_for_auto_class("AutoModelForCausalLM")
    MairaStandinProcessor.register_for_auto_class()
    MairaStandin._checkpoint_conversion_mapping = {}  # as in the release that saved the real one
    processor = MairaStandinProcessor(transformers.CLIPImageProcessor(**llava.CROP), tokenizer, **llava.PROCESSOR)
    save(folder, MairaStandin(MairaStandinConfig(**settings)), processor)


def prompt_rows(folder, image, question):
    """The language model, and the embeddings of a prompt."""
    model = MairaStandin.from_pretrained(folder, key_mapping={})
    processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=True)
    inputs = processor.format_and_preprocess_phrase_grounding_input(image, question, return_tensors="pt")
    rows = model.get_input_embeddings()(inputs.input_ids)
    rows[inputs.input_ids == model.config.image_token_index] = model.get_image_features(inputs.pixel_values)[0]
    return model.language_model, rows
