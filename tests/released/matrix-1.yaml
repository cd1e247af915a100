# A format 1 matrix that leaves every setting to its default. `auto` lacks a floor, so that variant fails.
source:
  model: checkpoint
matrix:
  target.device: [cpu, npu]
  format:
    default: {prompt.images: 1}
    auto: {submodels.language.weights: auto}
  exclude:
    - {target.device: npu, format: auto}
publish:
  repo: my-org/small-llava-{target.device}-{format}
