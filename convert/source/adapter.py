"""Check a LoRA adapter against its model, from the headers."""

from dataclasses import dataclass

from vlmconvert.convert.source.locating import read_json
from vlmconvert.convert.source.tensors import Tensor, read_tensors
from vlmconvert.core.errors import UsageError
from vlmconvert.core.repository import Repository
from vlmconvert.core.wording import shortened

ADAPTER_CONFIG = "adapter_config.json"


@dataclass(frozen=True)
class Adapter:
    repository: Repository
    weights: str

    @property
    def files(self) -> list[str]:
        return [ADAPTER_CONFIG, self.weights]


def inspect_adapter(repository: Repository, model: tuple[Tensor, ...]) -> Adapter:
    weights: list[str] = [
        file for file in ("adapter_model.safetensors", "adapter_model.bin") if file in repository.sizes
    ]
    config = read_json(repository, ADAPTER_CONFIG)
    if not weights or not config:
        message = f"{repository.name} is not a PEFT adapter: it needs {ADAPTER_CONFIG} and adapter_model.safetensors."
        raise UsageError(message, "Name the folder that the adapter's save_pretrained wrote.")
    if config.get("peft_type") != "LORA":
        message = f"{repository.name} is a {shortened(config.get('peft_type'))} adapter, and only LoRA is merged."
        raise UsageError(message, "Merge it with PEFT, and name the result as source.model.")

    # Prefixes differ between transformers releases, so layers are compared by their last name and their shape.
    matrices = [tensor for tensor in model if len(tensor.shape) == 2]
    layers = {(tensor.name.split(".")[-2:][0], tensor.shape) for tensor in matrices}
    layers |= {("lm_head", tensor.shape) for tensor in matrices if "embed_tokens" in tensor.name}
    halves = {tensor.name: tensor for tensor in read_tensors(repository, weights[:1])}
    for name, down in halves.items():
        up = halves.get(name.replace(".lora_A.", ".lora_B."))
        if ".lora_A." in name and up and len(down.shape) == 2:
            layer, shape = name.partition(".lora_A.")[0], (up.shape[0], down.shape[1])
            if (layer.rpartition(".")[2], shape) not in layers:
                trained_on = shortened(config.get("base_model_name_or_path") or "another model", 200)
                message = f"The adapter changes {layer}, of {shape[0]} by {shape[1]}, and the model has no such layer."
                raise UsageError(message, f"Name the model that it was trained on as source.model: {trained_on}.")
    return Adapter(repository, weights[0])
