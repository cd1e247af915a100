import transformers

from tests.checkpoints.gemma4 import TEXT, save_with_processor, tokenizer_and_ids, vary_single_numbers


def create(folder):
    tokenizer, ids = tokenizer_and_ids()
    attention = {"attention_k_eq_v": True, "num_global_key_value_heads": 1, "num_kv_shared_layers": 0}
    config = transformers.Gemma4UnifiedConfig(
        text_config=TEXT | attention,
        vision_config={"mm_embed_dim": 64, "output_proj_dims": 64},
        audio_config={},
        tie_word_embeddings=False,
        **ids,
    )
    model = transformers.Gemma4UnifiedForConditionalGeneration(config)
    vary_single_numbers(model)
    save_with_processor(folder, model, tokenizer, "Gemma4Unified")
