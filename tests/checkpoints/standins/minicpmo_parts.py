"""The model reaches minicpmv.py only through this module."""

import torchaudio  # noqa: F401
from transformers import ProcessorMixin

from .minicpmv import MiniCPMVStandin, MiniCPMVStandinConfig  # noqa: F401


class MiniCPMOStandinConfig(MiniCPMVStandinConfig):
    model_type = "minicpmo"


class MiniCPMOStandinProcessor(ProcessorMixin):
    attributes = ("image_processor", "tokenizer")
    image_processor_class = "AutoImageProcessor"
    tokenizer_class = "AutoTokenizer"

    def __init__(self, image_processor, tokenizer):
        super().__init__(image_processor, tokenizer)
