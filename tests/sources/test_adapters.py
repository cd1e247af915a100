"""An adapter that cannot be applied whole is refused in the plan, by name."""

import json

import pytest
import yaml

import vlmconvert
from tests.support.commands import invoke
from tests.support.files import edit_json
from tests.support.store import toolchain_of
from tests.support.tensor_files import edit_tensors, read_tensors, write_tensors, zeros
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.convert.source.inspecting import inspect_source
from vlmconvert.core.toolchains import with_peft

QWEN = "qwen2_5_vl"
WEIGHTS = "adapter_model.safetensors"
LAYER = "base_model.model.model.language_model.layers.0.self_attn.q_proj"
LORA = """
import peft
config = peft.LoraConfig(r=4, target_modules=["q_proj", "down_proj", "qkv"])
peft.get_peft_model(model, config).save_pretrained(to)
"""


@pytest.fixture
def adapter(store, copy_of):
    return copy_of(store.resaved(QWEN, "plain-adapter", LORA, with_peft(toolchain_of(QWEN))), "adapter")


@pytest.fixture
def inspected(store, recipe, adapter):
    return lambda: inspect_source(load_recipe(recipe(store.checkpoint(QWEN), f"  adapter: '{adapter}'")))


def setting(**changes):
    return lambda folder: edit_json(folder / "adapter_config.json", **changes)


def tensors(**how):
    return lambda folder: edit_tensors(folder / WEIGHTS, **how)


def added_token(folder):
    config = {"added_tokens_decoder": {"512": {"content": "<box>"}}}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def two_adapters(folder):
    found = read_tensors(folder / WEIGHTS)
    named = {name.replace(".weight", f".{own}.weight"): one for name, one in found.items() for own in ("a", "b")}
    write_tensors(folder / WEIGHTS, named)


REFUSED = {
    "empty": (tensors(without=lambda name: True), "is empty"),
    "empty tensors": (tensors(put={f"{LAYER}.lora_A.weight": zeros(0)}), "1 empty tensor"),
    "half a pair": (tensors(without=lambda name: name == f"{LAYER}.lora_B.weight"), "lacks 1 tensor.*q_proj: lora_B"),
    "a layer": (tensors(without=lambda name: name.startswith(LAYER)), r"lacks 1 weight.*layers\.0\.self_attn\.q_proj"),
    "the encoder": (tensors(without=lambda name: "visual" in name), "lacks 4 weights.*visual"),
    "a saved module": (setting(modules_to_save=["lm_head"]), "lacks 1 weight.*lm_head"),
    "DoRA's lengths": (setting(use_dora=True), "lora_magnitude_vector"),
    "unasked lengths": (tensors(put={f"{LAYER}.lora_magnitude_vector": zeros(128)}), "settings do not ask for"),
    "a value head": (tensors(put={"base_model.model.v_head.weight": zeros(1, 128)}), "v_head.*no such layer"),
    "another width": (
        tensors(put={f"{LAYER}.lora_A.weight": zeros(4, 64)}),
        "128 by 64, and in the model it is 128 by",
    ),
    "another rank": (setting(r=8), "r in adapter_config.json"),
    "alpha as text": (setting(lora_alpha="many"), "lora_alpha in adapter_config.json"),
    "a broken pattern": (setting(rank_pattern={"(": 4}), "rank_pattern in adapter_config.json"),
    "two adapters": (two_adapters, "several adapters"),
    "prefix tuning": (setting(peft_type="PREFIX_TUNING"), "PREFIX_TUNING adapter"),
    "aLoRA": (setting(alora_invocation_tokens=[1, 2]), "activated LoRA"),
    "replication": (setting(layer_replication=[[0, 2], [1, 2]]), "layer_replication"),
    "a later variant": (setting(use_anything=True), "use_anything"),
    "LoftQ": (setting(init_lora_weights="loftq"), "init_lora_weights: loftq"),
    "unknown weights": (lambda folder: (folder / "projector.pt").write_bytes(b""), "projector.pt beside the adapter"),
    "token without a row": (added_token, "added tokens.*<box>"),
    "head without rows": (
        tensors(put={"base_model.model.model.language_model.embed_tokens.weight": zeros(520, 128)}),
        "vocabulary of 520 tokens.*lm_head",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_the_plan_names_the_cause(adapter, inspected, name):
    change, says = REFUSED[name]
    change(adapter)

    with pytest.raises(vlmconvert.UsageError, match=says) as error:
        inspected()
    assert error.value.fix


def test_the_advice_for_layers_that_were_not_trained_works(adapter, inspected):
    edit_tensors(adapter / WEIGHTS, without=lambda name: "visual" in name)
    edit_json(adapter / "adapter_config.json", exclude_modules=".*visual.*")

    assert len(inspected().adapter.changes) == 4


def test_a_trainers_state_is_left_and_its_template_is_taken(adapter, inspected):
    for file in (
        "optimizer.pt",
        "scheduler.pt",
        "rng_state_0.pth",
        "training_args.bin",
        "value_head.safetensors",
        "config.json",
        "train.py",
    ):
        (adapter / file).write_bytes(b"not read")
    (adapter / "chat_template.jinja").write_text("as trained")

    source = inspected()

    assert source.template == "as trained"
    assert source.needed[0][1] == ["adapter_config.json", WEIGHTS]


@pytest.mark.parametrize(
    "arguments", [lambda model, adapter: [model, "--adapter", adapter], lambda _, adapter: [adapter]]
)
def test_init_takes_an_adapter(store, adapter, tmp_path, arguments):
    model = store.checkpoint(QWEN)
    edit_json(adapter / "adapter_config.json", base_model_name_or_path=str(model))

    assert invoke("init", *arguments(model, adapter), "-o", tmp_path / "my.yaml").exit_code == 0

    assert yaml.safe_load((tmp_path / "my.yaml").read_text())["source"]["adapter"] == "./adapter"
    assert f"{adapter} (LoRA on 8 layers)" in vlmconvert.build(tmp_path / "my.yaml", dry_run=True).plan


@pytest.mark.parametrize("quantized", ["-unsloth-bnb-4bit", "-bnb-8bit", "-AWQ", "-GPTQ-Int4"])
def test_a_qlora_adapter_is_sent_to_the_16_bit_model(adapter, quantized):
    edit_json(adapter / "adapter_config.json", base_model_name_or_path=f"maker/Model-4B-Instruct{quantized}")

    result = invoke("init", adapter)

    assert result.exit_code == 2
    assert "(probably maker/Model-4B-Instruct)" in result.output


def test_what_a_converted_or_a_qlora_adapter_leaves_behind_is_no_cause(adapter, inspected):
    edit_json(adapter / "adapter_config.json", corda_config={"corda_method": "ipm"})
    frozen = {f"{LAYER}.base_layer.weight": zeros(8192, 1, dtype="U8"), f"{LAYER}.base_layer.weight.absmax": zeros(256)}
    write_tensors(adapter / "vit.safetensors", frozen | {"model.visual.merger.ln_q.weight": zeros(64)})

    replaced = [change.result.name for change in inspected().adapter.changes if change.replacement]

    assert replaced == ["visual.merger.ln_q.weight"]


def test_image_settings_beside_the_adapter_win_over_nested_ones_of_the_model(store, copy_of, recipe, adapter):
    model = copy_of(store.checkpoint(QWEN))
    settings = json.loads((model / "preprocessor_config.json").read_text())
    (model / "processor_config.json").write_text(json.dumps({"image_processor": settings}))
    (adapter / "preprocessor_config.json").write_text(json.dumps(settings | {"max_pixels": 56 * 56}))

    assert " 6 for 1 x 448x448" in vlmconvert.build(recipe(model, f"  adapter: '{adapter}'"), dry_run=True).plan


@pytest.mark.slow
def test_phis_token_table_must_not_be_trained_as_two(store, recipe, adapter):
    model = store.checkpoint("phi3_v")
    edit_json(adapter / "adapter_config.json", target_modules=[])
    table = read_tensors(model / "model.safetensors")["model.embed_tokens.weight"]
    second = "base_model.model.model.vision_embed_tokens.wte.weight"
    planned = load_recipe(recipe(model, f"  adapter: '{adapter}'\n  trust_remote_code: true"))

    write_tensors(adapter / WEIGHTS, {second: table, "base_model.model.lm_head.weight": table})
    assert len(inspect_source(planned).adapter.changes) == 1

    write_tensors(adapter / WEIGHTS, {second: (*table[:2], table[2][:-4] + bytes(4))})
    with pytest.raises(vlmconvert.UsageError, match=r"wte\.weight apart from embed_tokens"):
        inspect_source(planned)
