# Qwen2.5-VL-3B for a CPU.
version: 1

source:
  model: Qwen/Qwen2.5-VL-3B-Instruct

target:
  device: cpu  # the same files run on a GPU
  runtime: genai

submodels:
  language: {weights: int4, symmetric: false, group_size: 128}  # int8 is closer to the source, at twice the size
  text_embeddings: {weights: int8}
  vision_embeddings: {weights: int8}
  merger: {weights: int8}
