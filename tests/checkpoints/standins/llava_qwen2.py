from torch import nn
from transformers import Qwen2Config, Qwen2ForCausalLM, SiglipVisionConfig, SiglipVisionModel


class NanoStandinConfig(Qwen2Config):
    model_type = "llava-qwen2"


class Tower(nn.Module):
    """With `encoder_comes_late`, it takes its weights from the second repository when it is first needed."""

    def __init__(self, config):
        super().__init__()
        self.repository = config.mm_vision_tower
        self.is_loaded = not config.encoder_comes_late
        if self.is_loaded:
            self.vision_tower = SiglipVisionModel(SiglipVisionConfig.from_pretrained(self.repository))

    def load_model(self):
        self.vision_tower = SiglipVisionModel.from_pretrained(self.repository)
        self.is_loaded = True


class NanoStandin(Qwen2ForCausalLM):
    config_class = NanoStandinConfig

    def __init__(self, config):
        super().__init__(config)
        self.model.vision_tower = Tower(config)
        self.model.mm_projector = nn.Linear(config.mm_hidden_size, config.hidden_size)

    def get_vision_tower(self):
        return self.model.vision_tower

    def encode_images(self, images):
        encoded = self.model.vision_tower.vision_tower(images, output_hidden_states=True)
        return self.model.mm_projector(encoded.hidden_states[-1])
