# MiniCPM-V-4.5 for a CPU or GPU.
# optimum-intel has no exporter of its own for 4.5, so this takes the path of 2.6: still images
# only, and not confirmed on the real weights. See docs/families.md.
version: 1

source:
  model: openbmb/MiniCPM-V-4_5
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
  resampler: {weights: int8}

prompt:
  thinking: false  # as the maker's own chat code has it
