# A recipe of fffd044, with the keys that came after 4f92f19.
source:
  model: checkpoint
target:
  device: npu
submodels:
  language:
    weights: int4
    symmetric: true
    group_size: 64
    all_layers: true
    backup_precision: int8_sym
    group_size_fallback: adjust
    layerwise: false
    rotate: true
  vision_embeddings: {weights: int8, activations: float, static: false}
prompt:
  image_size: 336x224
  max_prompt_len: 512
  min_response_len: 64
quality:
  probes: probes
  max_kl: 100.0
  metric: number
  tolerance: 5%
calibration:
  device: cpu
publish:
  license: other
  license_name: small
  license_link: https://example.com/licence
