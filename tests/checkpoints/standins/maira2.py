from torch import nn
from transformers import Dinov2Backbone, LlamaForCausalLM, LlavaConfig, LlavaForConditionalGeneration, LlavaProcessor


class MairaStandinConfig(LlavaConfig):
    model_type = "maira2"

    def __init__(self, **settings):
        super().__init__(**settings)
        self.hidden_size = self.text_config.hidden_size


class MairaStandin(LlavaForConditionalGeneration):
    """A child of LLaVA's class, with the layout that LLaVA had before transformers 4.52."""

    config_class = MairaStandinConfig

    def __init__(self, config):
        super(LlavaForConditionalGeneration, self).__init__(config)
        self.language_model = LlamaForCausalLM(config.text_config)
        self.vision_tower = Dinov2Backbone(config.vision_config)
        self.multi_modal_projector = nn.Linear(config.vision_config.hidden_size, config.hidden_size)

    def get_input_embeddings(self):
        return self.language_model.model.embed_tokens

    def get_output_embeddings(self):
        return self.language_model.lm_head

    def get_image_features(self, pixel_values, *_unused):
        return self.multi_modal_projector(self.vision_tower(pixel_values).feature_maps[-1][:, 1:])


class MairaStandinProcessor(LlavaProcessor):
    def format_and_preprocess_phrase_grounding_input(self, frontal_image, phrase, **options):
        return self(text=f"<image>{phrase}", images=[frontal_image], **options)
