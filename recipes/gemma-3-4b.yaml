# Gemma 3 4B for a CPU or GPU.
# The model is gated: accept its terms on the Hub, then run `hf auth login`.
version: 1

source:
  model: google/gemma-3-4b-it

target:
  device: cpu  # the same files run on a GPU
  runtime: genai

submodels:
  language: {weights: int4, symmetric: false, group_size: 128}  # int8 is closer to the source, at twice the size
  text_embeddings: {weights: int8}
  vision_embeddings: {weights: int8}
