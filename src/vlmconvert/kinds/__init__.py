"""The small types that every layer shares. They import nothing else of vlmconvert, and no library.

The value of each enum is the word that recipes, commands and manifests use.
"""

import functools
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal


class Device(StrEnum):
    CPU = "cpu"
    GPU = "gpu"
    NPU = "npu"

    @property
    def plugin(self) -> str:
        """Its name in OpenVINO."""
        return self.name


DEVICE_WORDS = (*(device.value for device in Device), *(f"{Device.GPU}.{number}" for number in range(16)))
"""With a number, one of several GPUs, as OpenVINO counts them."""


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


class Npu(StrEnum):
    """A generation of Intel's NPU."""

    METEOR_LAKE = "meteor-lake"
    LUNAR_LAKE = "lunar-lake"
    PANTHER_LAKE = "panther-lake"

    @property
    def platform(self) -> str:
        """Its number in OpenVINO. Arrow Lake has Meteor Lake's NPU."""
        return {Npu.METEOR_LAKE: "3720", Npu.LUNAR_LAKE: "4000", Npu.PANTHER_LAKE: "5010"}[self]

    @property
    def label(self) -> str:
        return self.replace("-", " ").title()


AUTO = "auto"
"""In place of an engine or a weight format, it leaves the choice to vlmconvert."""


class Engine(StrEnum):
    STREAM = "stream"
    OPTIMUM = "optimum"


class Checks(StrEnum):
    """Each level includes those before it."""

    STATIC = "static"
    RUN = "run"
    QUALITY = "quality"


Severity = Literal["error", "warning", "note"]


class Correction(StrEnum):
    """A fault of a runtime that a directory can make up for. Each value is the name of the pass that does so."""

    PROMPT_POSITIONS = "prompt_positions"
    SLIDING_WINDOW = "sliding_window"
    IMAGE_FEATURES = "image_features"
    POSITION_ORDER = "position_order"
    LATER_TURNS = "later_turns"
    LEARNED_POSITIONS = "learned_positions"
    TABLE_ORDER = "table_order"
    TILE_ORDER = "tile_order"
    GRID_ORDER = "grid_order"
    SEVERAL_IMAGES = "several_images"
    SERVED_PROMPT = "served_prompt"


class Speedup(StrEnum):
    """A pass that saves time or memory and changes no answer. It leaves a layer of its name in the graph."""

    WINDOW_ATTENTION = "window_attention"
    IMAGE_BY_IMAGE = "image_by_image"
    TILE_BY_TILE = "tile_by_tile"


class Repair(StrEnum):
    """What `vlmconvert fix` can do to remove a finding."""

    SAVE_AS_UTF8 = "save-as-utf8"
    ALIGN_IMAGE_SETTINGS = "align-image-settings"
    CORRECT_PATCH_POSITIONS = "correct-patch-positions"
    RUN_PASSES = "run-passes"
    ALIGN_TEMPLATES = "align-templates"
    CONVERT_TOKENIZER = "convert-tokenizer"
    ADD_STOP_TOKEN = "add-stop-token"
    REMOVE_GENERATION_SETTINGS = "remove-generation-settings"
    CAP_IMAGES = "cap-images"
    WRITE_SERVER_GRAPH = "write-server-graph"


@dataclass(frozen=True)
class NumberType:
    """A file may hold a type that is not listed here. Such a type has only its name."""

    name: str
    """In OpenVINO."""
    bits: int = 0
    kind: Literal["float", "signed", "unsigned", "boolean", "other"] = "other"
    precision: str = ""
    """On a port of a graph's XML."""
    checkpoint_name: str = ""
    """In safetensors."""
    torch_name: str = ""
    onnx_code: int | None = None

    def __str__(self) -> str:
        return self.name

    @property
    def size(self) -> int:
        """In bytes."""
        return self.bits // 8

    @property
    def storage(self) -> str:
        """The NumPy type that holds it. NumPy has no bf16, so those values travel as their bits."""
        return "uint16" if self == BF16 else self.torch_name

    @property
    def is_fp8(self) -> bool:
        return self.checkpoint_name.startswith("F8")

    @staticmethod
    @functools.lru_cache(maxsize=64)
    def from_ir(name: str) -> "NumberType":
        """Take an element type or a port's precision."""
        return next((known for known in _KNOWN if name in (known.name, known.precision)), NumberType(name.lower()))

    @staticmethod
    @functools.lru_cache(maxsize=64)
    def from_checkpoint(name: str) -> "NumberType":
        unknown = NumberType(name, checkpoint_name=name)
        return next((known for known in _KNOWN if name and name == known.checkpoint_name), unknown)

    @staticmethod
    def from_onnx(code: int) -> "NumberType":
        return next((known for known in _KNOWN if known.onnx_code == code), NumberType("another type"))


F64 = NumberType("f64", 64, "float", "FP64", "F64", "float64", 11)
F32 = NumberType("f32", 32, "float", "FP32", "F32", "float32", 1)
F16 = NumberType("f16", 16, "float", "FP16", "F16", "float16", 10)
BF16 = NumberType("bf16", 16, "float", "BF16", "BF16", "bfloat16", 16)
I64 = NumberType("i64", 64, "signed", "I64", "I64", "int64", 7)
I32 = NumberType("i32", 32, "signed", "I32", "I32", "int32", 6)
I8 = NumberType("i8", 8, "signed", "I8", "I8", "int8")
U8 = NumberType("u8", 8, "unsigned", "U8", "U8", "uint8")
I4 = NumberType("i4", 4, "signed", "I4")
U4 = NumberType("u4", 4, "unsigned", "U4")
NF4 = NumberType("nf4", 4, "other", "NF4")
F4E2M1 = NumberType("f4e2m1", 4, "other", "F4E2M1")
F8E4M3 = NumberType("f8e4m3", 8, "other", "F8E4M3")
F8E8M0 = NumberType("f8e8m0", 8, "other", "F8E8M0")
"""A power of two: the exponent of an f32 alone."""
CB4 = NumberType("cb4", 4, "other")
"""An index into NNCF's table of 16 fp8 values. A graph declares it as u4."""
BOOLEAN = NumberType("boolean", 8, "boolean", "BOOL", "BOOL", "bool", 9)
_KNOWN = (F64, F32, F16, BF16, I64, I32, I8, U8, I4, U4, NF4, F4E2M1, F8E4M3, F8E8M0, BOOLEAN)

FLOATS = (F32, F16, BF16)
"""Those that uncompressed weights are stored in."""
INDEX_TYPES = (I64, I32, U8, BOOLEAN)
"""Those of the indices and masks in a checkpoint."""


class WeightFormat(StrEnum):
    FP32 = "fp32"
    FP16 = "fp16"
    INT8 = "int8"
    INT4 = "int4"
    NF4 = "nf4"
    MXFP4 = "mxfp4"
    CB4 = "cb4"
    STORED = "stored"
    """Each weight keeps its type from the source. It is for the export that others are compared with."""

    @staticmethod
    def of(values: NumberType) -> "WeightFormat | None":
        """The format whose weights have values of this type."""
        return _FORMATS.get(values)


_FORMATS = {
    F32: WeightFormat.FP32,
    F16: WeightFormat.FP16,
    I8: WeightFormat.INT8,
    U8: WeightFormat.INT8,
    I4: WeightFormat.INT4,
    U4: WeightFormat.INT4,
    NF4: WeightFormat.NF4,
}
FLOAT_FORMATS = {WeightFormat.FP32: F32, WeightFormat.FP16: F16}
INTEGER_FORMATS = (WeightFormat.INT8, WeightFormat.INT4)
"""These are symmetric, or have a zero point."""
USUAL_FOUR_BITS = (WeightFormat.INT4, WeightFormat.NF4)
"""Those that can be calibrated, and that Intel advises for the NPU."""
FOUR_BITS = (*USUAL_FOUR_BITS, WeightFormat.MXFP4, WeightFormat.CB4)
QUANTIZED = (WeightFormat.INT8, *FOUR_BITS)
CHANNEL_WISE = -1
"""The group size that gives each row one scale."""
MX_GROUP_SIZE = 32
