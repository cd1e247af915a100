# SmolVLM-256M with a calibrated int4 language model, held to floors that plain int4 misses.
version: 1

source:
  model: HuggingFaceTB/SmolVLM-256M-Instruct

target:
  device: cpu

submodels:
  language: {weights: int4, symmetric: true, group_size: 64, awq: true, gptq: true}
  text_embeddings: {weights: int8}
  vision_embeddings: {weights: int8}

quality:  # docs/performance.md has the measurement
  min_top1: 0.8
  max_kl: 0.16
