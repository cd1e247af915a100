# A format 1 recipe with as many keys as one build of the tests' small LLaVA can combine without a download.
version: 1
source:
  model: checkpoint
  revision: main
  trust_remote_code: true
  base: checkpoint
  base_revision: main
target:
  device: gpu
  runtime: ovms
  runtime_version: "2026.4"
  memory: 16GB
  max_allocation: 2GB
  concurrency: 2
submodels:
  language:
    weights: int4
    symmetric: true
    group_size: 32
    ratio: 0.8
    sensitivity: weight_quantization_error
    awq: false
    scale_estimation: false
    gptq: false
    ignored_layers: [layers.0.mlp]
    static: false
  text_embeddings: {weights: int8, symmetric: false, static: true}
  vision_embeddings: {weights: fp16}
prompt:
  image_size: 336x224
  images: 2
  max_prompt_len: 512
  min_response_len: 64
toolchain:
  transformers: 4.57.6
quality:
  min_top1: 0.0
  max_kl: 100.0
  probes: probes
  answer_tokens: 4
  image_tokens: 64
calibration:
  data: my-org/my-samples
  revision: main
  samples: 4
publish:
  repo: my-org/small-llava-int4-ov
  private: true
  base_model: my-org/small-llava
  license: apache-2.0
