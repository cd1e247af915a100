# SmolVLM-256M for a CPU or GPU: the smallest real model, and the one that `make demo` builds.
version: 1

source:
  model: HuggingFaceTB/SmolVLM-256M-Instruct

target:
  device: cpu

submodels:
  language: {weights: int8}  # a model this small answers much worse in int4
  text_embeddings: {weights: int8}
  vision_embeddings: {weights: int8}
