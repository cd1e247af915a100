import librosa  # noqa: F401
import soundfile  # noqa: F401
from transformers import AutoProcessor, LogitsWarper  # noqa: F401

from .minicpmo_parts import MiniCPMOStandinConfig, MiniCPMVStandin


class MiniCPMOStandin(MiniCPMVStandin):
    config_class = MiniCPMOStandinConfig

    def __init__(self, config):
        super().__init__(config)
        self.processor = AutoProcessor.from_pretrained(config.name_or_path, trust_remote_code=True)
        if config.init_audio or config.init_tts:
            raise ImportError("Speech needs more packages.")
