# Phi-3.5-vision for the NPU.
# It exports with transformers 4.53, which vlmconvert puts in its cache.
version: 1

source:
  model: microsoft/Phi-3.5-vision-instruct
  # The model's own Python files run during the export. Read them, then build with
  # --set source.trust_remote_code=true
  trust_remote_code: false

target:
  device: npu
  runtime: genai

submodels:
  # The NPU needs symmetric weights. Intel advises groups of 128 up to about 5 billion weights.
  # layerwise loses far less than plain rounding, and takes longer; --dry-run says how long.
  language: {weights: int4, symmetric: true, group_size: 128, layerwise: true}
  text_embeddings: {weights: int8}
  vision_embeddings: {weights: int8}
  vision_projection: {weights: int8}

prompt:
  image_size: 448x448
  images: 1
  max_prompt_len: 1024  # image tokens count too, so larger images are scaled down to fit
  min_response_len: 128
