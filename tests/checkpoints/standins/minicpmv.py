import torch
from torch import nn
from transformers import PreTrainedModel, Qwen2Config, Qwen2ForCausalLM, SiglipVisionConfig
from transformers.modeling_outputs import BaseModelOutput
from transformers.models.siglip import modeling_siglip


class MiniCPMVStandinConfig(Qwen2Config):
    model_type = "minicpmv"

    def __init__(self, vision_config=None, **settings):
        super().__init__(**settings)
        self.vision_config = SiglipVisionConfig(**(vision_config or {}))


class Layers(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.layers = nn.ModuleList(modeling_siglip.SiglipEncoderLayer(config) for _ in range(config.num_hidden_layers))

    def forward(self, inputs_embeds, attention_mask, **_unused):
        hidden = inputs_embeds
        for layer in self.layers:
            output = layer(hidden, attention_mask)
            hidden = output[0] if isinstance(output, tuple) else output  # a tuple in MiniCPM-o's transformers
        return BaseModelOutput(last_hidden_state=hidden)


class Encoder(nn.Module):
    """The exporter supplies `forward`, here and in the resampler."""

    def __init__(self, config):
        super().__init__()
        config._attn_implementation = "eager"
        self.config = config
        self.embeddings = modeling_siglip.SiglipVisionEmbeddings(config)
        self.encoder = Layers(config)
        self.post_layernorm = nn.LayerNorm(config.hidden_size)


class Resampler(nn.Module):
    def __init__(self, config):
        super().__init__()
        width = config.hidden_size
        self.query = nn.Parameter(torch.empty(config.query_num, width))
        self.kv_proj = nn.Linear(config.vision_config.hidden_size, width, bias=False)
        self.attn = nn.MultiheadAttention(width, num_heads=max(2, width // 128))
        self.proj = nn.Parameter(torch.empty(width, width))
        for name in ("ln_q", "ln_kv", "ln_post"):
            self.add_module(name, nn.LayerNorm(width))
        self._set_temporal_pos_cache(72_000)

    def _set_temporal_pos_cache(self, moments):
        """Version 4.5 makes a table of this size for videos."""
        self.register_buffer("moments", torch.ones(moments, self.proj.shape[0]), persistent=False)


class MiniCPMVStandin(PreTrainedModel):
    config_class = MiniCPMVStandinConfig
    _supports_sdpa = True

    def __init__(self, config):
        super().__init__(config)
        self.llm = Qwen2ForCausalLM(config)
        self.vpm = Encoder(config.vision_config)
        self.resampler = Resampler(config)

    def get_input_embeddings(self):
        return self.llm.model.embed_tokens

    def get_output_embeddings(self):
        return self.llm.lm_head
