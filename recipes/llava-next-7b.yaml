# LLaVA-NeXT-7B for a CPU or GPU.
# One image takes up to 2,928 tokens, so there is no NPU recipe.
version: 1

source:
  model: llava-hf/llava-v1.6-mistral-7b-hf

target:
  device: cpu  # the same files run on a GPU
  runtime: genai

submodels:
  language: {weights: int4, symmetric: false, group_size: 128}  # int8 is closer to the source, at twice the size
  text_embeddings: {weights: int8}
  vision_embeddings: {weights: int8}
