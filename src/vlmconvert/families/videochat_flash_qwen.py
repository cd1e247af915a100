"""VideoChat-Flash."""

from vlmconvert.families._facts import Family, Port, Submodel, Window
from vlmconvert.families._submodels import FLOAT, TEXT_EMBEDDINGS, language, vision

_FRAMES = (Port("hidden_states", FLOAT, None), Port("rotary_pos_emb", FLOAT, None))

FAMILY = Family(
    "videochat_flash_qwen",
    "VideoChat-Flash",
    (
        language(),
        TEXT_EMBEDDINGS,
        vision(*_FRAMES, tensors=r"vision_tower\.", output_rank=None),
        Submodel("vision_projection", r"mm_projector\."),
    ),
    transformers=Window(highest="4.57.6"),
    remote_code=True,
    packages=("einops==0.8.2", "timm==1.0.32"),
    genai_since="2026.2",
    genai_on_npu=False,
    image_rows_from="vision_projection",
)
