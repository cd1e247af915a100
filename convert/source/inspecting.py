"""What a recipe's source is, which of its files a build needs, and why it cannot be converted."""

import contextlib
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from vlmconvert.convert.recipe.problems import RecipeError
from vlmconvert.convert.recipe.reading import Recipe
from vlmconvert.convert.source import formats
from vlmconvert.convert.source.adapter import Adapter, inspect_adapter
from vlmconvert.convert.source.licences import is_licence_file
from vlmconvert.convert.source.locating import open_location, read_json, read_small
from vlmconvert.convert.source.tensors import FLOAT_BYTES, Tensor, read_tensors
from vlmconvert.core.errors import UsageError
from vlmconvert.core.front_matter import licence_of
from vlmconvert.core.paths import stamp_of
from vlmconvert.core.repository import Repository
from vlmconvert.core.textfiles import decode
from vlmconvert.core.upstream import exportable_model_types
from vlmconvert.core.wording import listed, shortened
from vlmconvert.families import Family, Settings, Submodel, Values, all_families, family_of
from vlmconvert.validators import directory as names
from vlmconvert.validators.ir import parse_graph
from vlmconvert.validators.templates import template_in
from vlmconvert.validators.weights import FLOATS, weights_of

_VOCABULARY = re.compile(r"tokenizer\.(json|model)|vocab\.(json|txt)|spiece\.model|.*\.tiktoken")
_TOKENIZER = re.compile(rf"{_VOCABULARY.pattern}|(tokenizer_config|special_tokens_map|added_tokens)\.json|merges\.txt")
_PROCESSOR_FILES = (names.PREPROCESSOR, names.PROCESSOR, "video_preprocessor_config.json", names.GENERATION)
_IR_TYPES = {"f32": "F32", "f16": "F16", "bf16": "BF16"}
NEEDS_CONSENT = "Read the model's Python files, then set source.trust_remote_code to true."


@dataclass(frozen=True)
class Source:
    model: Repository
    base: Repository | None
    adapter: Adapter | None
    model_type: str
    config: dict[str, Any]
    is_openvino: bool
    tensors: tuple[Tensor, ...]
    weight_files: tuple[str, ...]
    small_files: dict[str, Repository]
    """Each with the repository that supplies it: the model, or for what it lacks the base."""
    template: str | None

    @property
    def family(self) -> Family:
        return family_of(self.model_type)

    @property
    def dtype(self) -> str:
        """The type that most weights are stored in."""
        counts: Counter[str] = Counter()
        for tensor in self.tensors:
            counts[tensor.dtype] += tensor.count
        return counts.most_common(1)[0][0]

    def owner_of(self, tensor: Tensor) -> Submodel:
        if self.is_openvino:
            return next(submodel for submodel in self.family.submodels if submodel.xml == tensor.file)
        return self.family.owner_of(tensor.name)

    def json(self, file: str) -> dict[str, Any]:
        return read_json(self.small_files[file], file) if file in self.small_files else {}

    def settings(self, genai: bool) -> Settings:
        processor = Values(names.PROCESSOR, self.json(names.PROCESSOR))
        nested = processor.get("image_processor")
        preprocessor = Values(names.PREPROCESSOR, nested if isinstance(nested, dict) else self.json(names.PREPROCESSOR))
        return Settings(Values(names.CONFIG, self.config), preprocessor, processor, genai)

    @property
    def needed(self) -> list[tuple[Repository, list[str]]]:
        def supplied_by(repository: Repository) -> list[str]:
            return [file for file, supplier in self.small_files.items() if supplier is repository]

        needed = [(self.model, [*supplied_by(self.model), *self.weight_files])]
        needed += [(self.base, supplied_by(self.base))] if self.base else []
        return needed + ([(self.adapter.repository, self.adapter.files)] if self.adapter else [])

    @property
    def local_licence(self) -> dict[str, Any]:
        """From a folder's card, which publishing will not have at hand."""
        if self.model.commit is None:
            with contextlib.suppress(OSError):
                return licence_of(self.model, 1 << 16)
        return {}

    @property
    def identity(self) -> list[object]:
        """Changes when the source does: a commit, or for a folder each file's place, size and time."""
        return [
            [repository.commit or [stamp_of(repository.fetch([]) / file) for file in files], files]
            for repository, files in self.needed
        ]


def is_tokenizer_file(name: str) -> bool:
    return bool(_TOKENIZER.fullmatch(name))


def inspect_source(recipe: Recipe) -> Source:
    model = open_location(recipe, "source.model", "source.revision")
    is_openvino = formats.is_openvino(model)
    weights, index = ([], None) if is_openvino else formats.weight_files(model)
    config = read_json(model, names.CONFIG)
    family = _family(model, config)
    formats.refuse_quantized(model, config)
    trusted = recipe.get("source.trust_remote_code")
    if family.remote_code and not trusted and not is_openvino:
        message = f"{model.name} can only be loaded with the Python code that comes with it."
        fix = NEEDS_CONSENT
        raise RecipeError([recipe.problem("source.trust_remote_code", message, fix)])
    if is_openvino:
        weights, tensors = _graph_tensors(model, family)
    else:
        tensors = read_tensors(model, weights)

    base = open_location(recipe, "source.base", "source.base_revision") if recipe.get("source.base") else None
    if base and (base_type := read_json(base, names.CONFIG).get("model_type", family.model_type)) != family.model_type:
        message = f"The base is a {shortened(base_type)} model, and the fine-tune is {family.model_type}."
        raise RecipeError([recipe.problem("source.base", message, "Name the model that it was tuned from.")])
    adapter = None
    if recipe.get("source.adapter"):
        if is_openvino:
            message = "An adapter cannot be merged into an OpenVINO directory."
            raise RecipeError([recipe.problem("source.adapter", message, "Name the checkpoint as source.model.")])
        adapter = inspect_adapter(open_location(recipe, "source.adapter", "source.adapter_revision"), tensors)

    small = _small_files(model, base, with_code=trusted) | ({index: model} if index else {})
    source = Source(
        model,
        base,
        adapter,
        family.model_type,
        config,
        is_openvino,
        tensors,
        tuple(weights),
        small,
        _template(model, base),
    )
    _refuse_incomplete(source, recipe)
    return source


def _family(model: Repository, config: dict[str, Any]) -> Family:
    model_type = config.get("model_type")
    if not isinstance(model_type, str):
        raise UsageError(
            f"{model.name} has no config.json with a model_type.", "Copy it from the model that this one was made from."
        )
    if model_type in all_families() or model_type in exportable_model_types():
        return family_of(model_type)
    if any(re.search("vision|visual|image|^mm_", key) for key in config):
        fix = f"It exports {listed(all_families(), most=40)}."
        raise UsageError(
            f"{model.name} is of the family {shortened(model_type)}, which optimum-intel cannot export.", fix
        )
    message = f"{model.name} is a {shortened(model_type)} model, which takes no images."
    raise UsageError(message, "vlmconvert is for vision-language models. Export a text-only model with optimum-cli.")


def _graph_tensors(model: Repository, family: Family) -> tuple[list[str], tuple[Tensor, ...]]:
    files, tensors = [], []
    again = "Name the checkpoint, or a directory exported in fp16 or fp32."
    for submodel in family.submodels:
        if absent := [file for file in (submodel.xml, submodel.bin) if file not in model.sizes]:
            if submodel.required:
                raise UsageError(f"{model.name} lacks {listed(absent)}.", again)
            continue
        try:
            graph = parse_graph(decode(read_small(model, submodel.xml)))
        except ValueError as error:
            raise UsageError(f"{submodel.xml} in {model.name} {error}.", again) from error
        if model.sizes[submodel.bin] < max((constant.end for constant in graph.constants), default=0):
            raise UsageError(
                f"{submodel.bin} in {model.name} is cut short or is a Git LFS pointer.", "Download it again."
            )
        for weight in weights_of(graph):
            if weight.values.type not in FLOATS:
                raise UsageError(
                    f"The {submodel.name} submodel of {model.name} is already compressed, to {weight}.", again
                )
            shape, is_linear = weight.values.shape, weight.reader.type == "MatMul"
            tensors.append(
                Tensor(weight.parameter_name, shape, _IR_TYPES[weight.values.type], submodel.xml, None, is_linear)
            )
        files += [submodel.xml, submodel.bin]
    return files, tuple(tensors)


def _templates(repository: Repository | None) -> dict[str, str]:
    """By file, the processor's before the tokenizer's."""
    if repository is None:
        return {}
    found = {
        file: template_in(read_json(repository, file))
        for file in (names.TEMPLATE_JSON, names.PROCESSOR, names.TOKENIZER_CONFIG)
    }
    if names.TEMPLATE_JINJA in repository.sizes:
        found = {names.TEMPLATE_JINJA: decode(read_small(repository, names.TEMPLATE_JINJA), "replace"), **found}
    return {file: template for file, template in found.items() if template}


def _template(model: Repository, base: Repository | None) -> str | None:
    """A fine-tune that saved only its tokenizer has the base's tokenizer template, which may know no images."""
    own, inherited = next(iter(_templates(model).values()), None), _templates(base)
    return next(iter(inherited.values()), None) if own in (None, inherited.get(names.TOKENIZER_CONFIG)) else own


def _small_files(model: Repository, base: Repository | None, *, with_code: bool) -> dict[str, Repository]:
    def useful(file: str) -> bool:
        named = file in (names.CONFIG, *_PROCESSOR_FILES)
        return bool(
            named or _TOKENIZER.fullmatch(file) or is_licence_file(file) or (with_code and file.endswith(".py"))
        )

    files = {file: model for file in model.sizes if useful(file)}
    if base is None:
        return files
    has_tokenizer = any(map(_VOCABULARY.fullmatch, files))
    has_images = "image_processor" in read_json(model, names.PROCESSOR)
    for file in filter(useful, base.sizes):
        # A tokenizer's files only make sense together, and the fine-tune's own settings must not be outranked.
        if not (has_tokenizer and _TOKENIZER.fullmatch(file)) and not (has_images and file == names.PREPROCESSOR):
            files.setdefault(file, base)
    return files


def _code_files(source: Source) -> set[str]:
    """The modules that config.json names in its own repository."""
    auto_map = source.config.get("auto_map") if source.family.remote_code and not source.is_openvino else None
    classes = map(str, auto_map.values() if isinstance(auto_map, dict) else ())
    return {f"{name.partition('.')[0]}.py" for name in classes if "--" not in name}


def _refuse_incomplete(source: Source, recipe: Recipe) -> None:
    name = source.model.name
    if not source.tensors:
        raise UsageError(f"The weight files of {name} hold no tensors.", "Save the checkpoint again.")
    if source.dtype not in FLOAT_BYTES:
        message = f"The weights of {name} are stored as {shortened(source.dtype)}."
        raise UsageError(message, "Name a checkpoint in bf16, fp16 or fp32.")
    owners = {source.owner_of(tensor).name for tensor in source.tensors}
    if source.family.evidence != "not built here" and "vision_embeddings" not in owners:
        raise UsageError(
            f"{name} has no weights for a vision encoder.", "Save the whole model, not its language model alone."
        )
    config = Values(names.CONFIG, source.config)
    stated = config.get(source.family.text_key(config, "num_hidden_layers"))
    in_language = (tensor.name for tensor in source.tensors if source.owner_of(tensor).name == "language")
    layers = {match[1] for tensor in in_language if (match := re.search(r"\blayers\.(\d+)\.", tensor))}
    if type(stated) is int and 0 < len(layers) < stated and not source.is_openvino:
        raise UsageError(
            f"config.json of {name} states {stated} layers, and its weights have {len(layers)}.", "Restore the file."
        )
    present = {
        "a tokenizer": any(map(_VOCABULARY.fullmatch, source.small_files)),
        "preprocessor_config.json": source.settings(False).preprocessor.data or not source.family.imaging,
        "a chat template": source.template or not source.family.imaging,
        **{file: file in source.small_files for file in _code_files(source)},
    }
    if lacking := [what for what, there in present.items() if not there]:
        message = f"{name} lacks {listed(lacking)}{', and so does its base' if source.base else ''}."
        fix = "Name the instruction-tuned model that it was made from as source.base, to supply what is missing."
        raise RecipeError([recipe.problem("source.model", message, fix)])
