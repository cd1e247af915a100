# LLaVA-1.5-7B for a CPU or GPU.
version: 1

source:
  model: llava-hf/llava-1.5-7b-hf

target:
  device: cpu  # the same files run on a GPU
  runtime: genai

submodels:
  language: {weights: int4, symmetric: false, group_size: 128}  # int8 is closer to the source, at twice the size
  text_embeddings: {weights: int8}
  vision_embeddings: {weights: int8}
