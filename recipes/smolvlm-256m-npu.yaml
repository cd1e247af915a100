# SmolVLM-256M for the NPU, in OpenVINO GenAI.
version: 1

source:
  model: HuggingFaceTB/SmolVLM-256M-Instruct

target:
  device: npu

submodels:
  # The NPU needs symmetric weights. Plain rounding to them misses the floor below by far.
  language: {weights: int4, symmetric: true, group_size: -1, layerwise: true}
  text_embeddings: {weights: int8}
  vision_embeddings: {weights: int8}

quality:  # docs/performance.md has the measurement
  max_kl: 0.085
