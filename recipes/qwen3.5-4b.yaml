# Qwen3.5-4B for a CPU.
# It exports with transformers 5.2, which vlmconvert puts in its cache.
version: 1

source:
  model: Qwen/Qwen3.5-4B

target:
  device: cpu  # the same files run on a GPU
  runtime: genai

submodels:
  language: {weights: int4, symmetric: false, group_size: 128}  # int8 is closer to the source, at twice the size
  text_embeddings: {weights: int8}
  vision_embeddings: {weights: int8}
  merger: {weights: int8}
  vision_embeddings_pos: {weights: int8}
