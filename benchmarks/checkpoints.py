"""python -m benchmarks.checkpoints NAME SEED FOLDER [LAYERS [VISION_LAYERS]]: random weights at a model's sizes."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path

import torch
import transformers

from benchmarks.random_files import full_size_tokenizer, write_weights
from tests.checkpoints.common import chatml
from tests.checkpoints.qwen2_vl import SPECIAL, TEMPLATE, token_ids
from tests.generic.types import IDEFICS, INTERNVL

ROPE = {"rope_theta": 1e6, "rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]}}
TEXT = {"num_hidden_layers": 28, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6, **ROPE}
QWENS = {
    "qwen2-vl-2b": (
        transformers.Qwen2VLConfig,
        transformers.Qwen2VLProcessor,
        {"hidden_size": 1536, "intermediate_size": 8960, "num_attention_heads": 12, "num_key_value_heads": 2}
        | {"vocab_size": 151_936, "tie_word_embeddings": True},
        {"depth": 32, "embed_dim": 1280, "num_heads": 16, "hidden_size": 1536},
    ),
    "qwen2.5-vl-3b": (
        transformers.Qwen2_5_VLConfig,
        transformers.Qwen2_5_VLProcessor,
        {"hidden_size": 2048, "intermediate_size": 11008, "num_attention_heads": 16, "num_key_value_heads": 2}
        | {"vocab_size": 151_936, "tie_word_embeddings": True},
        {"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16, "out_hidden_size": 2048},
    ),
    "qwen2.5-vl-7b": (
        transformers.Qwen2_5_VLConfig,
        transformers.Qwen2_5_VLProcessor,
        {"hidden_size": 3584, "intermediate_size": 18944, "num_attention_heads": 28, "num_key_value_heads": 4}
        | {"vocab_size": 152_064, "tie_word_embeddings": False},
        {"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16, "out_hidden_size": 3584},
    ),
}


def shapes_of(make_model, config):
    with torch.device("meta"):
        return {name: tensor.shape for name, tensor in make_model(config).state_dict().items()}


def save_configs(config, tokenizer, folder):
    config.dtype = config.get_text_config().dtype = "bfloat16"
    config.save_pretrained(folder)
    transformers.GenerationConfig(eos_token_id=tokenizer.eos_token_id).save_pretrained(folder)


def qwen(name, folder, layers=TEXT["num_hidden_layers"], vision_layers=32):
    config_class, processor_class, text, vision = QWENS[name]
    vision = vision | {"depth": vision_layers}
    tokenizer = full_size_tokenizer(SPECIAL, TEMPLATE)
    tied = text["tie_word_embeddings"]
    text = TEXT | text | {"num_hidden_layers": layers}
    config = config_class(text_config=text, vision_config=vision, tie_word_embeddings=tied, **token_ids(tokenizer))
    save_configs(config, tokenizer, folder)
    images = transformers.Qwen2VLImageProcessor(min_pixels=3136, max_pixels=12845056)
    processor = processor_class(images, tokenizer, transformers.Qwen2VLVideoProcessor(), chat_template=TEMPLATE)
    processor.save_pretrained(folder)
    shapes = shapes_of(transformers.AutoModelForImageTextToText.from_config, config)
    if tied:
        del shapes["lm_head.weight"]
    # Under the names that the Hub's checkpoints have.
    return {
        key.replace("model.language_model.", "model.").replace("model.visual.", "visual."): shape
        for key, shape in shapes.items()
    }


def minicpm(folder):
    """The tests' stand-in for the maker's code."""
    from tests.checkpoints import minicpmv

    tokenizer = full_size_tokenizer(minicpmv.SPECIAL, minicpmv.TEMPLATE, "<unk>")
    tokenizer.save_pretrained(folder)
    text = {"hidden_size": 4096, "intermediate_size": 12288, "num_attention_heads": 32, "num_key_value_heads": 8}
    text |= {"num_hidden_layers": 36, "vocab_size": 151_748, "eos_token_id": tokenizer.eos_token_id}
    vision = {"hidden_size": 1152, "intermediate_size": 4304, "num_attention_heads": 16, "num_hidden_layers": 27}
    vision |= {"image_size": 980, "patch_size": 14}
    config = minicpmv.MiniCPMVStandinConfig(vision, **text, query_num=64, use_image_id=True, patch_size=14)
    config.auto_map = {
        "AutoConfig": "minicpmv.MiniCPMVStandinConfig",
        "AutoModelForCausalLM": "minicpmv.MiniCPMVStandin",
    }
    save_configs(config, tokenizer, folder)
    shutil.copy(sys.modules[type(config).__module__].__file__, folder)
    settings = {"image_processor_type": "CLIPImageProcessor", "norm_mean": [0.5] * 3, "norm_std": [0.5] * 3}
    settings |= {"max_slice_nums": 9, "scale_resolution": 448, "patch_size": 14}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return shapes_of(minicpmv.MiniCPMVStandin, config)


def qwen_moe(folder, layers=40):
    from tests.checkpoints import qwen3_5, qwen3_vl

    tokenizer = full_size_tokenizer(SPECIAL, qwen3_5.TEMPLATE)
    rope = qwen3_vl.ROPE | {"mrope_section": [11, 11, 10], "rope_theta": 1e7, "partial_rotary_factor": 0.25}
    text = {"hidden_size": 2048, "num_attention_heads": 16, "num_key_value_heads": 2, "head_dim": 256}
    text |= {"num_experts": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 512}
    text |= {"shared_expert_intermediate_size": 512, "linear_num_key_heads": 16, "linear_num_value_heads": 32}
    text |= {"num_hidden_layers": layers, "vocab_size": 248_320, "rope_parameters": rope}
    vision = {"depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "num_heads": 16, "out_hidden_size": 2048}
    config = transformers.Qwen3_5MoeConfig(text_config=text, vision_config=vision, **token_ids(tokenizer))
    save_configs(config, tokenizer, folder)
    qwen3_vl.processor(tokenizer).save_pretrained(folder)
    return shapes_of(transformers.Qwen3_5MoeForConditionalGeneration, config)


def idefics(folder):
    special = [*SPECIAL, IDEFICS.placeholder, *IDEFICS.tokens]
    tokenizer = full_size_tokenizer(special, chatml(IDEFICS.placeholder))
    text = {"model_type": "llama", "hidden_size": 4096, "intermediate_size": 14336, "num_key_value_heads": 8}
    vision = {"hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27, "image_size": 364}
    config = transformers.Idefics3Config(
        text_config=text | {"vocab_size": len(tokenizer), "max_position_embeddings": 131072},
        vision_config=vision | {"patch_size": 14},
        image_token_id=tokenizer.convert_tokens_to_ids(IDEFICS.placeholder),
    )
    save_configs(config, tokenizer, folder)
    images = transformers.Idefics3ImageProcessor()
    transformers.Idefics3Processor(images, tokenizer, chat_template=tokenizer.chat_template).save_pretrained(folder)
    return shapes_of(transformers.Idefics3ForConditionalGeneration, config)


def internvl(folder):
    tokenizer = full_size_tokenizer(
        [*SPECIAL, *INTERNVL.named.values()], chatml(INTERNVL.placeholder), extra_special_tokens=INTERNVL.named
    )
    text = QWENS["qwen2.5-vl-7b"][2] | {"model_type": "qwen2", "num_hidden_layers": 28}
    row = tokenizer.convert_tokens_to_ids(INTERNVL.named["context_image_token"])
    config = transformers.InternVLConfig(text_config=text, image_token_id=row, tie_word_embeddings=False)
    save_configs(config, tokenizer, folder)
    images = transformers.GotOcr2ImageProcessor(size={"height": 448, "width": 448})
    parts = images, tokenizer, transformers.InternVLVideoProcessor()
    transformers.InternVLProcessor(*parts, chat_template=tokenizer.chat_template).save_pretrained(folder)
    return shapes_of(transformers.InternVLForConditionalGeneration, config)


MODELS = {name: partial(qwen, name) for name in QWENS} | {"minicpm-v-4.5": minicpm, "qwen3.5-35b-a3b": qwen_moe}
MODELS |= {"idefics3-8b": idefics, "internvl3-8b": internvl}

if __name__ == "__main__":
    name, seed, folder, *layers = sys.argv[1:]
    write_weights(Path(folder), MODELS[name](Path(folder), *map(int, layers)), int(seed))
