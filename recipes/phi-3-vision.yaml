# Phi-3-vision for a CPU or GPU.
# It exports with transformers 4.53, which vlmconvert puts in its cache.
version: 1

source:
  model: microsoft/Phi-3-vision-128k-instruct
  # The model's own Python files run during the export. Read them, then build with
  # --set source.trust_remote_code=true
  trust_remote_code: false

target:
  device: cpu  # the same files run on a GPU
  runtime: genai

submodels:
  language: {weights: int4, symmetric: false, group_size: 128}  # int8 is closer to the source, at twice the size
  text_embeddings: {weights: int8}
  vision_embeddings: {weights: int8}
  vision_projection: {weights: int8}
