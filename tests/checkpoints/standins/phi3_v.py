import torch
from torch import nn
from transformers import CLIPVisionConfig, CLIPVisionModel, Phi3Config, Phi3ForCausalLM


class Phi3VStandinConfig(Phi3Config):
    model_type = "phi3_v"


class VisionTokens(nn.Module):
    def __init__(self, config):
        super().__init__()
        merged, width = 4 * config.encoder["hidden_size"], config.hidden_size
        self.img_processor = CLIPVisionModel(CLIPVisionConfig(**config.encoder))
        self.img_projection = nn.Sequential(nn.Linear(merged, width), nn.GELU(), nn.Linear(width, width))
        self.glb_GN = nn.Parameter(torch.empty(1, 1, merged))
        self.sub_GN = nn.Parameter(torch.empty(1, 1, 1, merged))

    def forward(self, pixel_values):
        return self.img_processor(pixel_values).last_hidden_state[:, 1:]

    get_img_features = forward


class Phi3VStandin(Phi3ForCausalLM):
    config_class = Phi3VStandinConfig

    def __init__(self, config):
        super().__init__(config)
        self.model.vision_embed_tokens = VisionTokens(config)
