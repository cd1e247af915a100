"""Where a model runs. Each value is the word that recipes and commands use."""

from enum import StrEnum


class Device(StrEnum):
    CPU = "cpu"
    GPU = "gpu"
    NPU = "npu"

    @property
    def plugin(self) -> str:
        """Its name in OpenVINO."""
        return self.name


class Runtime(StrEnum):
    GENAI = "genai"
    OPTIMUM = "optimum"
    OVMS = "ovms"

    @property
    def uses_genai(self) -> bool:
        """OVMS embeds OpenVINO GenAI."""
        return self is not Runtime.OPTIMUM


class Backend(StrEnum):
    """How GenAI computes attention, by the values of its property ATTENTION_BACKEND."""

    DEFAULT = ""
    PAGED = "PA"
    SDPA = "SDPA"
