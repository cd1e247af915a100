"""The two families whose code in GenAI runs the generic form. tests/generic/test_carriers.py holds how it behaves."""

from dataclasses import dataclass

GENAI_SINCE = "2026.4"


@dataclass(frozen=True)
class Carrier:
    label: str
    """The `model_type` under which GenAI loads the directory."""
    tag: str
    """What a program may write for an image."""
    start: str
    row: str
    end: str
    video: str
    """GenAI writes these tokens whatever the tokenizer, whose graph turns them into the model's own."""
    frames: int = 1
    """How many copies of an image it feeds."""

    @property
    def tokens(self) -> tuple[str, ...]:
        return self.tag, self.start, self.row, self.end, self.video


RAW = Carrier("muse_glimmer", "<|image|>", "<|image_start|>", "<|patch|>", "<|image_end|>", "<|video|>")
"""With patches of one pixel, it hands the vision graph the untouched image, and takes as many rows as come back."""
THREE_AXES = Carrier(
    "qwen2_vl",
    "<|vision_start|><|image_pad|><|vision_end|>",
    *("<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"),
    frames=2,
)
"""It scales an image itself, and gives its tokens positions in time, height and width. A patch here is one token."""
