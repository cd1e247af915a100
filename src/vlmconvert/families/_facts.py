"""The form that a family's facts take."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from packaging.version import Version

from vlmconvert.families._decoder import Decoder
from vlmconvert.families._encoder import Array, Encoder, LanguageStep
from vlmconvert.families._imaging import Imaging
from vlmconvert.families._relabel import Relabel
from vlmconvert.families._settings import Settings, Values
from vlmconvert.families.generic.carried import Carried
from vlmconvert.kinds import Correction, NumberType, Runtime


class Role(StrEnum):
    """The three submodels that every family has. Each value is that submodel's name."""

    LANGUAGE = "language"
    TEXT_EMBEDDINGS = "text_embeddings"
    VISION = "vision_embeddings"


_ROLES = {role.value: role for role in Role}


@dataclass(frozen=True)
class Port:
    name: str
    """Empty where runtimes bind the port by position."""
    types: tuple[NumberType, ...]
    rank: int | None
    optional: bool = False
    """Runtimes feed it if it is there, and do without it otherwise."""
    leading: int | None = None
    """The size of the first axis, where runtimes always feed the same."""
    feed: Callable[[LanguageStep], Array] | None = None
    """For a port of the language model: makes its input where vlmconvert drives the graphs."""
    is_square_mask: bool = False
    """It has a value for each pair of an image's patches."""
    needs_whole_prompt: bool = False
    """It lets tokens attend to later ones, so a prompt cannot be fed in chunks."""


@dataclass(frozen=True)
class Submodel:
    name: str
    """Its key in a recipe."""
    tensors: str
    """A pattern that finds its tensors in a checkpoint."""
    inputs: tuple[Port, ...] | None = None
    """None where the ports are not known."""
    output_rank: int | None = None
    output_name: str = ""
    """Empty where runtimes take the first output."""
    stem: str = ""
    is_table: bool = False
    """It looks rows up, so its weights are not those of a linear layer."""
    weightless_nodes: str = ""
    """A pattern for the nodes that multiply by a constant which is no weight, and which NNCF would take for one."""
    stays_dynamic: bool = False
    """Its shapes follow the values that it is fed, so it has no static graph."""
    static_needs_floats: bool = False
    """OpenVINO 2026.4's CPU plugin cannot compile its static graph with quantized weights."""
    cpu_properties: tuple[tuple[str, str], ...] = ()
    """What the CPU plugin must be told when vlmconvert drives this graph."""
    feeds: tuple[str, str] | None = None
    """The next vision submodel and its port, which take this one's output."""
    image_axes: int = 0
    """How many leading axes its first input shares with an image's `encoder_input`."""
    puts_out_whole_image: bool = False
    """One call gives all the tokens of an image, and not those of one tile."""
    ovms_pipeline: str = ""
    """The only pipeline type with which OVMS serves a directory that holds it."""
    required: bool = True
    switched_off_by: str = ""
    """For a draft head, which is built on request: the key of the language config that is 0 without it."""

    @property
    def role(self) -> Role | None:
        """None for a submodel that is the family's own."""
        return _ROLES.get(self.name)

    @property
    def takes_tokens(self) -> bool:
        """Whether it is called once for the prompt and once for each further token."""
        return self.role in (Role.LANGUAGE, Role.TEXT_EMBEDDINGS)

    @property
    def first_port(self) -> str:
        return self.inputs[0].name if self.inputs else ""

    @property
    def xml(self) -> str:
        return f"openvino_{self.stem or self.name}_model.xml"

    @property
    def bin(self) -> str:
        return self.xml.removesuffix("xml") + "bin"


@dataclass(frozen=True)
class Window:
    """The transformers releases that optimum-intel exports a family with, ends included."""

    lowest: str = "4.57"
    highest: str | None = None
    pin: str = "4.57.6"
    """The release to fetch when the installed one is outside."""

    def allows(self, version: str) -> bool:
        release = Version(Version(version).base_version)
        return Version(self.lowest) <= release and (self.highest is None or release <= Version(self.highest))

    def __str__(self) -> str:
        return f"{self.lowest} to {self.highest.replace('.99', '.x')}" if self.highest else f"{self.lowest} or later"


@dataclass(frozen=True)
class Family:
    model_type: str
    title: str
    submodels: tuple[Submodel, ...]
    transformers: Window = Window()
    remote_code: bool = False
    packages: tuple[str, ...] = ()
    """Pins for what its model code imports beyond transformers."""
    processor_needs: tuple[str, ...] = ()
    """What its processor imports beyond transformers, and vlmconvert installs anyway."""
    processor_adds: tuple[str, ...] = ()
    """The tokens that its processor adds to any tokenizer, whether or not the model has them."""
    genai_since: str | None = None
    """The first OpenVINO GenAI release that runs it."""
    genai_on_npu: bool = True
    npu_fault: str = ""
    """Why the NPU plugin cannot run it."""
    corrections: tuple[Correction, ...] = ()
    """Those that only this family needs. `modeldir/corrections.py` adds the general ones."""
    optimum_fault: Callable[[Settings], str | None] | None = None
    """What optimum-intel gets wrong with these settings, where no directory can make up for it."""
    has_auto_class: bool = True
    """False where transformers loads the source only with parts that answer no question about an image."""
    genai_template_edits: tuple[tuple[str, str], ...] = ()
    """Patterns and their replacements, which GenAI's pipeline applies to the chat template before it uses it."""
    genai_edits_since: tuple[int, int] = (2026, 4)
    npu_prefills_in_chunks: bool = True
    """False where the NPU plugin takes the prompt whole, however high its limit."""
    takes_one_image: bool = False
    """In a whole conversation."""
    answers_alone: bool = False
    """GenAI answers otherwise about an image if another request is in flight."""
    processor_needs_image: bool = False
    tag_lacks_line_end: bool = False
    """GenAI writes a line end after an image only where the prompt has no tag for it."""
    pads_to_square: bool = False
    """The maker's code and GenAI put an image on a grey square. optimum-intel leaves that to its caller."""
    optimum_needs_template: bool = True
    """False where optimum-intel writes a plain prompt for a model that has no chat template."""
    default_template: str | None = None
    """For a model that comes without a chat template: one that writes the prompt that it was trained on."""
    generic_template: str | None = None
    """In place of that one, for the later transformers of the generic form, whose processor repeats the image token."""
    processor_refuses_template: bool = False
    """Its transformers hands chat_template.jinja to the processor, which takes no such argument."""
    default_preprocessor: dict[str, Any] = field(default_factory=dict)
    """For a model whose code holds its image settings, as GenAI's does: the same as a preprocessor_config.json."""
    always_adds_start: bool = False
    """Its processor and GenAI let the tokenizer start each piece of text, whatever the template has written."""
    maker_turns_thinking_off: bool = False
    """The maker's own chat code passes `enable_thinking=False` to a template that has that switch."""
    imaging: Imaging | None = None
    patch_positions: Callable[[Settings], Array] | None = None
    """For an encoder that optimum-intel feeds wrong positions: the right ones, which go into its graph."""
    decoder: Decoder | None = None
    """None where the language model cannot be rotated or fitted layer by layer."""
    older_form: "Family | None" = None
    """The form in which earlier releases built it for GenAI: labelled as LLaVA, with one tile for each image."""
    relabel: Relabel | None = None
    """Set in such a form."""
    generic_form: Literal["none", "on request", "default"] = "none"
    """For a family that GenAI lacks: when the generic exporter takes it. A recipe asks for that with its runtime."""
    carried: Carried | None = None
    """Set in the generic form."""
    other_types: dict[str, str] = field(default_factory=dict)
    """Models that call themselves by this family's name: the true type for each of their `architectures`."""
    image_rows_from: str | None = Role.VISION
    """The submodel whose output rows go into the prompt."""
    vision_attention_in: str = Role.VISION
    """The submodel with the encoder's attention layers, which take most of an image's memory."""
    embedding_scale_key: str = ""
    """The key of config.json with a factor that runtimes apply to the text embeddings."""
    text_sections: tuple[str, ...] = ("text_config", "llm_config")
    """Where config.json may describe the language model, if not at its top."""
    every_layer_has_kv: bool = True
    """False where layers share a cache or keep another kind of state."""
    learned_values: tuple[tuple[str, int | None], ...] = ()
    """Weights that the export copies into config.json, with their length; None is the language width."""
    unused_tensors: str = "(?!)"
    """A pattern for the tensors that its graphs may leave out, although transformers loads them."""
    unexported_tensors: str = "(?!)"
    """A pattern for the parts of a checkpoint that belong to no submodel, such as an audio encoder."""
    unexported_switches: tuple[str, ...] = ()
    """The keys of config.json that are set to false, so that the model's code does not make such parts."""
    uncompressed_tensors: str = "(?!)"
    """A pattern for the layers that optimum-intel never compresses."""
    has_regular_layers: bool = True
    """False where some layers lack tensors that others have, so that only loading can find a missing one."""
    needed_tensors: tuple[str, ...] = ()
    """The ends of the names of tensors that every checkpoint has, and whose absence no other tensor would show."""
    second_names: dict[str, str] = field(default_factory=dict)
    """Names under which a checkpoint may hold a tensor again, each with the tensor's own. Both are plain names."""
    computed_tensors: str = "(?!)"
    """A pattern for the small tensors that tracing computes with. The stream engine traces with their real values."""
    tied_by_default: bool = False
    """Unless config.json says otherwise, the output layer is the token table."""
    scales_embeddings: bool = False
    """Its embedding layer multiplies each row by a constant."""
    evidence: Literal["real weights", "random weights", "stand-in", "not built here"] = "not built here"
    why_not_built: str = ""
    """For the table of families. Remote code is reason enough, and needs none."""
    known: bool = True

    @property
    def is_proven(self) -> bool:
        """Whether the tests build it, so that its tensors' names are known and not only read from upstream."""
        return self.evidence != "not built here"

    @property
    def encoder(self) -> Encoder | None:
        """None where vlmconvert cannot drive the family's graphs itself."""
        return self.imaging.encoder if self.imaging else None

    @property
    def can_be_static(self) -> bool:
        return self.encoder is not None and self.encoder.can_be_static

    def submodel(self, name: str) -> Submodel:
        return next(submodel for submodel in self.submodels if submodel.name == name)

    def owner_of(self, tensor: str) -> Submodel:
        """The language model takes every tensor that no other submodel claims."""
        others = (part for part in self.submodels if part.role != Role.LANGUAGE and re.search(part.tensors, tensor))
        return next(others, self.submodel(Role.LANGUAGE))

    def text_key(self, config: Values, key: str) -> str:
        return config.first_key(*(f"{section}.{key}" for section in self.text_sections), key)

    def edited(self, template: str) -> str:
        for pattern, replacement in self.genai_template_edits:
            template = re.sub(pattern, replacement, template)
        return template

    @property
    def runtimes(self) -> tuple[Runtime, ...]:
        """Best first."""
        if self.relabel or self.carried:
            return (Runtime.GENAI, Runtime.OVMS)
        return (Runtime.GENAI, Runtime.OVMS, Runtime.OPTIMUM) if self.genai_since else (Runtime.OPTIMUM,)
