"""Qwen3.5 with a mixture of experts."""

from dataclasses import replace

from vlmconvert.families import qwen3_5

FAMILY = replace(qwen3_5.FAMILY, model_type="qwen3_5_moe", title="Qwen3.5 MoE")
