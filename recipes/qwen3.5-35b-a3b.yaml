# Qwen3.5-35B-A3B, a mixture of experts, for a CPU. Running it takes more than 20 GB.
# It exports with transformers 5.2, which vlmconvert puts in its cache.
version: 1

source:
  model: Qwen/Qwen3.5-35B-A3B

target:
  device: cpu  # the same files run on a GPU
  runtime: genai

submodels:
  language: {weights: int4, symmetric: false, group_size: 64}  # int8 is closer to the source, at twice the size
  text_embeddings: {weights: int8}
  vision_embeddings: {weights: int8}
  merger: {weights: int8}
  vision_embeddings_pos: {weights: int8}
