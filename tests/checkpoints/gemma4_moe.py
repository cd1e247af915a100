"""Gemma 4 as its 26B model is: experts beside each MLP, keys that serve as values, and no embeddings by layer."""

from tests.checkpoints import gemma4


def create(folder):
    gemma4.create(
        folder,
        enable_moe_block=True,
        num_experts=4,
        top_k_experts=2,
        moe_intermediate_size=64,
        attention_k_eq_v=True,
        num_global_key_value_heads=1,
        hidden_size_per_layer_input=0,
        num_kv_shared_layers=0,
        use_double_wide_mlp=False,
        use_bidirectional_attention="vision",
    )
