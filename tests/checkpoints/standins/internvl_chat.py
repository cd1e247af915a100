import torch
from torch import nn
from transformers import PretrainedConfig, PreTrainedModel, Qwen2Config, Qwen2ForCausalLM


class InternVLStandinConfig(PretrainedConfig):
    model_type = "internvl_chat"

    def __init__(self, llm_config=None, vision_config=None, **settings):
        super().__init__(**{**settings, "tie_word_embeddings": False})
        self.llm_config = Qwen2Config(**(llm_config or {}))
        self.vision_config = PretrainedConfig(**(vision_config or {}))


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.attn = nn.Linear(width, width)
        self.attn.use_flash_attn = False

    def forward(self, hidden):
        return hidden + nn.functional.scaled_dot_product_attention(self.attn(hidden), hidden, hidden)


class Embeddings(nn.Module):
    """Like the real one, it slices its positions into those of a class token and of the patches, and scales these."""

    def __init__(self, config):
        super().__init__()
        width, patch = config.hidden_size, config.patch_size
        self.side = config.image_size // patch
        self.patch_embedding = nn.Conv2d(3, width, patch, stride=patch)
        self.class_embedding = nn.Parameter(torch.zeros(1, 1, width))
        self.position_embedding = nn.Parameter(torch.zeros(1, 1 + self.side**2, width))

    def forward(self, pixels):
        patches = self.patch_embedding(pixels).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.class_embedding.expand(patches.shape[0], 1, -1), patches], 1)
        grid = self.position_embedding[:, 1:].float().unflatten(1, (self.side, self.side)).permute(0, 3, 1, 2)
        scaled = nn.functional.interpolate(grid, (self.side, self.side), mode="bicubic").flatten(2).transpose(1, 2)
        return tokens + torch.cat([self.position_embedding[:, :1], scaled.to(tokens.dtype)], 1)


class Encoder(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.embeddings = Embeddings(config)
        self.encoder = nn.ModuleDict({"layers": nn.ModuleList([Block(config.hidden_size)])})

    def forward(self, pixels):
        return self.encoder.layers[0](self.embeddings(pixels))[:, 1:]


class InternVLStandin(PreTrainedModel):
    config_class = InternVLStandinConfig
    _supports_sdpa = True

    def __init__(self, config):
        super().__init__(config)
        self.merged, width = 4 * config.vision_config.hidden_size, config.llm_config.hidden_size
        self.vision_model = Encoder(config.vision_config)
        self.mlp1 = nn.Sequential(nn.Linear(self.merged, width), nn.GELU(), nn.Linear(width, width))
        self.language_model = Qwen2ForCausalLM(config.llm_config)

    def extract_feature(self, pixel_values):
        patches = self.vision_model(pixel_values)
        return self.mlp1(patches.reshape(patches.shape[0], -1, self.merged))

    def get_input_embeddings(self):
        return self.language_model.model.embed_tokens

    def get_output_embeddings(self):
        return self.language_model.lm_head
