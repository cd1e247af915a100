# Gemma 4 E2B for a CPU or GPU. Its audio encoder is left out.
# It exports with transformers 5.5, which vlmconvert puts in its cache.
version: 1

source:
  model: google/gemma-4-E2B-it

target:
  device: cpu  # the same files run on a GPU
  runtime: genai

submodels:
  language: {weights: int4, symmetric: false, group_size: 64}  # int8 is closer to the source, at twice the size
  text_embeddings: {weights: int8}
  vision_embeddings: {weights: int8}
  text_embeddings_per_layer: {weights: int8}
