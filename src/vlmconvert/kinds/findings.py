"""How grave a finding is, and which repair of `vlmconvert fix` removes it."""

from enum import StrEnum
from typing import Literal

Severity = Literal["error", "warning", "note"]


class Repair(StrEnum):
    SAVE_AS_UTF8 = "save-as-utf8"
    ALIGN_IMAGE_SETTINGS = "align-image-settings"
    CORRECT_PATCH_POSITIONS = "correct-patch-positions"
    ALIGN_TEMPLATES = "align-templates"
    CONVERT_TOKENIZER = "convert-tokenizer"
    ADD_STOP_TOKEN = "add-stop-token"
    REMOVE_GENERATION_SETTINGS = "remove-generation-settings"
    CAP_IMAGES = "cap-images"
    WRITE_SERVER_GRAPH = "write-server-graph"
