"""What a recipe's source is, which of its files a build needs, and why it cannot be converted."""

import re
from dataclasses import replace
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.repository import Repository
from vlmconvert.core.textfiles import decode
from vlmconvert.core.upstream import exportable_model_types
from vlmconvert.core.wording import listed, shortened
from vlmconvert.families import RELABELLED_FROM, Family, Values, all_families, family_of
from vlmconvert.ir.graph import Graph, parse_graph
from vlmconvert.ir.weights import weights_of
from vlmconvert.kinds import FLOATS
from vlmconvert.modeldir.files import CONFIG, is_vocabulary, plain_file
from vlmconvert.modeldir.speedups import speedups_in

from ..recipe.model import Location, Recipe
from ..recipe.problems import RecipeError
from . import completeness, formats, weight_files
from .adapter.inspecting import inspect_adapter, refuse_tokens_without_rows
from .corrections import corrected, without_quantization
from .locating import open_location, read_json, read_small
from .model import Checkpoint, Source
from .packing import unpacked
from .small_files import chat_template, small_files
from .tensor_names import output_layer, token_table
from .tensors import Tensor, are_equal

NEEDS_CONSENT = "Read the model's Python files, then set source.trust_remote_code to true."


def inspect_source(recipe: Recipe) -> Source:
    model = open_location(recipe, recipe.source.model)
    is_openvino = formats.is_openvino(model)
    if not is_openvino:
        weight_files.weight_files(model)  # a folder in another format has no config to complain about
    config = read_json(model, CONFIG)
    config = _with_true_type(config)
    family = _family(model, config)
    trusted = recipe.source.trust_remote_code
    if family.remote_code and not trusted and not is_openvino:
        message = f"{model.name} can only be loaded with the Python code that comes with it."
        raise RecipeError(
            [recipe.problem("source.trust_remote_code", message, NEEDS_CONSENT, solved_by="source.trust_remote_code")]
        )
    stored = _graphs(model, family, config) if is_openvino else _checkpoint(model, family, config)

    base = open_location(recipe, recipe.source.base) if recipe.source.base else None
    if (
        base
        and (base_type := _with_true_type(read_json(base, CONFIG)).get("model_type", family.model_type))
        != family.model_type
    ):
        message = f"The base is a {shortened(base_type)} model, and the fine-tune is {family.model_type}."
        raise RecipeError([recipe.problem("source.base", message, "Name the model that it was tuned from.")])
    source = Source(
        model, base, None, family.model_type, is_openvino, stored, stored.config, stored.tensors, {}, None, stored.notes
    )
    if recipe.source.adapter:
        source = _with_adapter(source, recipe, recipe.source.adapter)

    beside = source.adapter.repository if source.adapter else None
    source = replace(
        source,
        small_files=small_files(model, base, beside, with_code=trusted),
        template=chat_template(source.repositories),
    )
    if family.default_template and not source.template:
        note = f"{family.title} has no chat template, so the build adds one that writes the prompt that it expects."
        source = replace(source, template=family.default_template, notes=(*source.notes, note))
    _refuse_lacking_files(source, recipe)
    return source.stamped()


def _checkpoint(model: Repository, family: Family, config: dict[str, Any]) -> Checkpoint:
    found, stored = weight_files.read_checkpoint(model)
    packing, tensors = unpacked(model.name, config, stored)
    formats.refuse_quantized(model, config, tensors)
    completeness.refuse_empty(model.name, tensors)
    if found.index:
        weight_files.refuse_foreign_index(model, found.index, stored, set(family.second_names))
    if family.is_proven:
        completeness.refuse_incomplete(model.name, tensors, family, Values(CONFIG, config))
    fitted, notes = corrected(model.name, without_quantization(config) if packing else config, tensors, family)
    if unlisted := weight_files.unlisted_shards(model, found):
        notes.append(f"The index does not list {listed(unlisted, most=2)}, so those weights are not read.")
    return Checkpoint(tuple(found.files), found.index, tensors, fitted, tuple(notes), packing)


def _with_adapter(source: Source, recipe: Recipe, location: Location) -> Source:
    if source.is_openvino:
        message = "An adapter cannot be merged into an OpenVINO directory."
        raise RecipeError([recipe.problem("source.adapter", message, "Name the checkpoint as source.model.")])
    if packing := source.stored.packing:
        message = f"An adapter cannot be merged into weights that are already quantized, with {packing.quantizer}."
        raise RecipeError([recipe.problem("source.adapter", message, formats.NAME_THE_ORIGINAL)])
    repository = open_location(recipe, location)
    adapter = inspect_adapter(repository, source.model, source.tensors, source.family, is_tied=_is_tied(source))
    tensors = adapter.applied_to(source.tensors, source.family)
    if table := token_table(tensors, source.family):
        refuse_tokens_without_rows(repository, source.model, table.shape[0])
    fitted, corrections = corrected(source.model.name, source.config, tensors, source.family)
    notes = (*source.notes, *adapter.notes, *corrections)
    return replace(source, adapter=adapter, tensors=tensors, config=fitted, notes=notes)


def _is_tied(source: Source) -> bool:
    """A .bin file holds a tied tensor under both of its names."""
    table = token_table(source.tensors, source.family)
    head = output_layer(source.tensors, source.family)
    return table is None or head is None or are_equal(source.model, table, source.model, head)


def _with_true_type(config: dict[str, Any]) -> dict[str, Any]:
    other_types = family_of(str(config.get("model_type"))).other_types
    names = config.get("architectures")
    true_type = other_types.get(str(names[0])) if isinstance(names, list) and names else None
    return config | {"model_type": true_type} if true_type else config


def _family(model: Repository, config: dict[str, Any]) -> Family:
    model_type = config.get("model_type")
    if not isinstance(model_type, str):
        raise UsageError(
            f"{model.name} has no config.json with a model_type.", "Copy it from the model that this one was made from."
        )
    if RELABELLED_FROM in config:
        message = f"{model.name} was built in a form for GenAI, and cannot be converted again."
        raise UsageError(message, "Name the checkpoint that it was made from.")
    takes_images = any(re.search("vision|visual|image|^mm_", key) for key in config)
    if model_type in all_families() or model_type in exportable_model_types() or takes_images:
        return family_of(model_type)
    message = f"{model.name} is a {shortened(model_type)} model, which takes no images."
    raise UsageError(message, "vlmconvert is for vision-language models. Export a text-only model with optimum-cli.")


def _graphs(model: Repository, family: Family, config: dict[str, Any]) -> Checkpoint:
    files = []
    tensors = []
    again = "Name the checkpoint, or a directory exported in fp16 or fp32."
    for submodel in family.submodels:
        if absent := [file for file in (submodel.xml, submodel.bin) if file not in model.sizes]:
            if submodel.required:
                raise UsageError(f"{model.name} lacks {listed(absent)}.", again)
            continue
        xml = submodel.xml
        graph = _graph(model, xml, again)
        if speedups_in(graph):  # NNCF does not look into a loop
            xml = plain_file(xml)
            graph = _graph(model, xml, again)
        if model.sizes[submodel.bin] < max((constant.end for constant in graph.constants), default=0):
            raise UsageError(
                f"{submodel.bin} in {model.name} is cut short or is a Git LFS pointer.", "Download it again."
            )
        for weight in weights_of(graph):
            if weight.values.type not in FLOATS:
                raise UsageError(
                    f"The {submodel.name} submodel of {model.name} is already compressed, to {weight}.", again
                )
            shape = weight.values.shape
            is_linear = weight.reader.type == "MatMul"
            tensors.append(Tensor(weight.parameter_name, shape, weight.values.type, submodel.xml, None, is_linear))
        files += [xml, submodel.bin]
    completeness.refuse_empty(model.name, tuple(tensors))
    return Checkpoint(tuple(files), None, tuple(tensors), config)


def _graph(model: Repository, xml: str, fix: str) -> Graph:
    if xml not in model.sizes:
        raise UsageError(f"{model.name} lacks {xml}.", fix)
    try:
        return parse_graph(decode(read_small(model, xml)))
    except ValueError as error:
        raise UsageError(f"{xml} in {model.name} {error}.", fix) from error


def _code_files(source: Source) -> set[str]:
    """The modules that config.json names in its own repository."""
    auto_map = source.config.get("auto_map") if source.family.remote_code and not source.is_openvino else None
    classes = map(str, auto_map.values() if isinstance(auto_map, dict) else ())
    return {f"{name.partition('.')[0]}.py" for name in classes if "--" not in name}


def _refuse_lacking_files(source: Source, recipe: Recipe) -> None:
    name = source.model.name
    if source.dtype not in FLOATS:
        message = f"The weights of {name} are stored as {shortened(source.dtype.checkpoint_name)}."
        raise UsageError(message, "Name a checkpoint in bf16, fp16 or fp32.")
    present = {
        "a tokenizer": any(map(is_vocabulary, source.small_files)),
        "preprocessor_config.json": source.settings(False).preprocessor.data or not source.family.imaging,
        "a chat template": source.template or not source.family.imaging,
        **{file: file in source.small_files for file in _code_files(source)},
    }
    if lacking := [what for what, there in present.items() if not there]:
        message = f"{name} lacks {listed(lacking)}{', and so does its base' if source.base else ''}."
        fix = "Name the instruction-tuned model that it was made from as source.base, to supply what is missing."
        raise RecipeError([recipe.problem("source.model", message, fix, solved_by="source.base")])
