"""A LoRA adapter for a family's checkpoint, as PEFT saves it."""

from tests.support.store import python, toolchain_of
from vlmconvert.core.toolchains import with_peft

ADAPTER = """
import sys, peft, torch, transformers
source, to = sys.argv[1:]
remote = "auto_map" in open(source + "/config.json").read()
loader = transformers.AutoModelForCausalLM if remote else transformers.AutoModelForImageTextToText
model = loader.from_pretrained(source, trust_remote_code=remote)
torch.manual_seed(0)
targets = ["q_proj", "qkv_proj", "down_proj", "fc1", "lm_head"]
peft.get_peft_model(model, peft.LoraConfig(r=4, target_modules=targets, init_lora_weights=False)).save_pretrained(to)
"""


def adapter_for(store, family):
    toolchain = with_peft(toolchain_of(family))
    return store.once(f"adapter-{family}", lambda to: python(toolchain, "-c", ADAPTER, store.checkpoint(family), to))
