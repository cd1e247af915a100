# Qwen2.5-VL-7B for the NPU.
version: 1

source:
  model: Qwen/Qwen2.5-VL-7B-Instruct

target:
  device: npu
  runtime: genai

submodels:
  # The NPU needs symmetric weights. Intel advises channel-wise (-1) beyond about 5 billion weights.
  # layerwise loses far less than plain rounding, and takes longer; --dry-run says how long.
  language: {weights: int4, symmetric: true, group_size: -1, layerwise: true}
  text_embeddings: {weights: int8}
  vision_embeddings: {weights: int8}
  merger: {weights: int8}

prompt:
  image_size: 448x448
  images: 1
  max_prompt_len: 1024  # image tokens count too, so larger images are scaled down to fit
  min_response_len: 128
