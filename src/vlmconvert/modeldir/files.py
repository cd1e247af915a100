"""The files of a model directory: their names, their roles and their size limits."""

import enum
import re
from pathlib import Path

CONFIG = "config.json"
GENERATION = "generation_config.json"
PREPROCESSOR = "preprocessor_config.json"
VIDEO_PREPROCESSOR = "video_preprocessor_config.json"
PROCESSOR = "processor_config.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
SPECIAL_TOKENS = "special_tokens_map.json"
ORIGINAL_TOKENIZER = "tokenizer.json"
TEMPLATE_JINJA = "chat_template.jinja"
TEMPLATE_JSON = "chat_template.json"
TOKENIZER = "openvino_tokenizer.xml"
DETOKENIZER = "openvino_detokenizer.xml"
STATIC_FOLDER = "static"
STATIC_INDEX = f"{STATIC_FOLDER}/shapes.json"
BLOB_INDEX = f"{STATIC_FOLDER}/blobs.json"
PROPERTIES = "runtime_properties.json"
OVMS_GRAPH = "graph.pbtxt"
MANIFEST = "vlmconvert.json"
PAGE = "vlmconvert-report.html"
ADAPTER_CONFIG = "adapter_config.json"

TOKENIZER_FILES = (TOKENIZER, "openvino_tokenizer.bin", DETOKENIZER, "openvino_detokenizer.bin")
SETTINGS_FILES = (
    CONFIG,
    GENERATION,
    PREPROCESSOR,
    PROCESSOR,
    TOKENIZER_CONFIG,
    TEMPLATE_JSON,
    VIDEO_PREPROCESSOR,
    SPECIAL_TOKENS,
)
"""The JSON files that runtimes read."""
CONFIGS = (*SETTINGS_FILES, "openvino_config.json")
SIZE_LIMITS = {".xml": 64 << 20, ".json": 16 << 20, ".jinja": 1 << 20, ".pbtxt": 1 << 20, ORIGINAL_TOKENIZER: 128 << 20}


def _one_of(*names: str) -> str:
    return "|".join(map(re.escape, names))


class FileRole(enum.Enum):
    """What a file does for the model. Each value matches whole names, and the first role that matches is the file's."""

    SUBMODEL = r"openvino_\w+_model\.(xml|bin)"
    PLAIN_GRAPH = r"openvino_\w+_model\.plain\.xml"
    TOKENIZER_IR = _one_of(*TOKENIZER_FILES)
    STATIC_GRAPHS = rf"{STATIC_FOLDER}/\w+\.(xml|bin)|{_one_of(STATIC_INDEX)}"
    BLOBS = rf"{STATIC_FOLDER}/language_\d+\.blob|{_one_of(BLOB_INDEX)}"
    VOCABULARY = r"tokenizer\.(json|model)|vocab\.(json|txt)|spiece\.model|tekken\.json|.*\.tiktoken"
    TOKENIZER_SETTINGS = _one_of(TOKENIZER_CONFIG, SPECIAL_TOKENS, "added_tokens.json", "merges.txt")
    SETTINGS = _one_of(*CONFIGS, TEMPLATE_JINJA)
    LOAD_SETTINGS = _one_of(PROPERTIES, OVMS_GRAPH)


def role_of(name: str) -> FileRole | None:
    """None for a file that the model does not need. Its code and its licence are not known by their names alone."""
    return next((role for role in FileRole if re.fullmatch(role.value, name)), None)


def is_model_file(name: str) -> bool:
    return role_of(name) is not None


def is_submodel_file(name: str) -> bool:
    return role_of(name) is FileRole.SUBMODEL


def is_vocabulary(name: str) -> bool:
    return role_of(name) is FileRole.VOCABULARY


def is_tokenizer_file(name: str) -> bool:
    """Whether transformers reads the file for the tokenizer."""
    return role_of(name) in (FileRole.VOCABULARY, FileRole.TOKENIZER_SETTINGS)


def is_weights_or_export(name: str) -> bool:
    """Whether the file holds a checkpoint's weights, or is anything that an OpenVINO exporter adds."""
    return name.startswith("openvino_") or name.endswith((".safetensors", ".bin", ".index.json"))


def weights_file(xml: str) -> str:
    return xml.removesuffix("xml") + "bin"


def plain_file(xml: str) -> str:
    """The graph as it was before its speed-ups. It reads the same .bin."""
    return xml.removesuffix("xml") + "plain.xml"


def usual_file(file: str) -> str:
    """The name under which a runtime would read a plain graph. Any other file keeps its own."""
    return file.replace(".plain.", ".") if role_of(file) is FileRole.PLAIN_GRAPH else file


def size_limit(file: str) -> int | None:
    return SIZE_LIMITS.get(file) or SIZE_LIMITS.get(Path(file).suffix)
