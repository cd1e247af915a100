import transformers

from tests.checkpoints.common import DECODER, byte_pairs, chatml, randomize
from tests.checkpoints.qwen2_5_vl import VISION
from tests.checkpoints.qwen2_vl import IMAGE, SPECIAL
from tests.checkpoints.qwen3_vl import ROPE

TEMPLATE = chatml(IMAGE)
MARKS = {
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
    "audio_token": "<|audio_pad|>",
    "vision_bos_token": "<|vision_start|>",
    "vision_eos_token": "<|vision_end|>",
    "audio_bos_token": "<|audio_start|>",
    "audio_eos_token": "<|audio_end|>",
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
TEXT = {**DECODER, **EXPERTS, "head_dim": 32, "rope_parameters": {**ROPE, "rope_theta": 1e6}}
AUDIO = {"d_model": 64, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 64, "output_dim": 128}
AUDIO |= {"downsample_hidden_size": 32, "n_window": 50, "n_window_infer": 800}
SPEECH = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
SPEECH |= {"num_key_value_heads": 2}


def create(folder):
    tokenizer = transformers.Qwen2TokenizerFast(
        tokenizer_object=byte_pairs(list(dict.fromkeys([*SPECIAL, *MARKS.values()]))),
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        unk_token=None,
        chat_template=TEMPLATE,
        extra_special_tokens=MARKS,
    )
    ids = {f"{key}_id": tokenizer.convert_tokens_to_ids(token) for key, token in MARKS.items()}
    ids = {key.replace("_bos_", "_start_").replace("_eos_", "_end_"): id for key, id in ids.items()}
    vision = {**VISION, "num_position_embeddings": 64, "deepstack_visual_indexes": [0]}
    thinker = {"text_config": TEXT, "vision_config": vision, "audio_config": AUDIO, **ids}
    talker = {
        "text_config": {**TEXT, "num_hidden_layers": 1, "shared_expert_intermediate_size": 64, "vocab_size": 3072},
        "code_predictor_config": {**SPEECH, "hidden_size": 128, "head_dim": 32, "num_code_groups": 4},
        "num_code_groups": 4,
        "thinker_hidden_size": 128,
        "accept_hidden_layer": 1,
        "spatial_merge_size": 2,
        "speaker_id": {"ethan": 2302},
        **ids,
    }
    code2wav = {**SPEECH, "decoder_dim": 64, "num_quantizers": 4}
    config = transformers.Qwen3OmniMoeConfig(thinker_config=thinker, talker_config=talker, code2wav_config=code2wav)
    model = transformers.Qwen3OmniMoeForConditionalGeneration(config)
    model.get_input_embeddings = model.thinker.get_input_embeddings
    model.get_output_embeddings = model.thinker.get_output_embeddings
    randomize(model, tokenizer)
    model.generation_config = transformers.GenerationConfig(eos_token_id=tokenizer.eos_token_id)
    model.save_pretrained(folder)
    pixels = {"patch_size": 16, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    transformers.Qwen3OmniMoeProcessor(
        transformers.Qwen2VLImageProcessor(**pixels, min_pixels=64 * 64, max_pixels=448 * 448),
        transformers.Qwen2VLVideoProcessor(**pixels),
        transformers.WhisperFeatureExtractor(feature_size=128),
        tokenizer,
        chat_template=TEMPLATE,
    ).save_pretrained(folder)
