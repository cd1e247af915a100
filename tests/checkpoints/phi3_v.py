import transformers

from tests.checkpoints.common import DECODER, chat_template, make_tokenizer, save_standin
from tests.checkpoints.standins.phi3_v import Phi3VStandin, Phi3VStandinConfig

TEMPLATE = chat_template(before_role="<|", after_role="|>\n", end_of_turn="<|end|>\n", image=None)
# GenAI has the width, image size and patch size of this encoder compiled in.
CLIP = {"hidden_size": 1024, "image_size": 336, "patch_size": 14}
CLIP |= {"intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 16}


def create(folder):
    special = ["<s>", "<|endoftext|>", "<|user|>", "<|assistant|>", "<|end|>"]
    tokenizer = make_tokenizer(
        special, TEMPLATE, adds_start=True, bos_token="<s>", eos_token="<|end|>", pad_token="<|endoftext|>"
    )
    # optimum-cli reads the encoder's config from a second repository, which here is a folder.
    encoder = folder.resolve() / "clip"
    transformers.CLIPConfig(vision_config=CLIP).save_pretrained(encoder)
    config = Phi3VStandinConfig(
        **DECODER,
        pad_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
        encoder=CLIP,
        img_processor={"model_name": str(encoder), "image_dim_out": 1024, "num_img_tokens": 144},
        embd_layer={"embedding_cls": "image", "hd_transform_order": "sub_glb", "use_hd_transform": True},
    )
    save_standin(folder, Phi3VStandin(config), tokenizer, {"num_crops": 4})
