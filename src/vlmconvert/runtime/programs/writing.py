"""Programs that load a directory and ask it about `photo.jpg`, as our own runs do."""

import contextlib
import math
import pprint
from dataclasses import dataclass
from typing import Any

import jinja2

from vlmconvert.core.errors import UsageError
from vlmconvert.core.toolchains import choose_toolchain, library_versions
from vlmconvert.families import Role
from vlmconvert.kinds import Device
from vlmconvert.modeldir.blobs import blob_file, precompiled_for
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.ovms import PORT
from vlmconvert.modeldir.patch_positions import FED
from vlmconvert.modeldir.properties import Properties, merged, recommended_properties, runtime_device_name
from vlmconvert.modeldir.static_set import has_static_graphs, phases_of, read_shapes, static_file, static_submodels
from vlmconvert.modeldir.support import oldest_genai
from vlmconvert.runtime.compiler.settings import static_graph
from vlmconvert.runtime.defaults import MAX_NEW_TOKENS
from vlmconvert.runtime.questions import needs_static_graphs
from vlmconvert.runtime.stop_tokens import stop_ids
from vlmconvert.runtime.tokenizer_inspection import inspect_tokenizers
from vlmconvert.runtime.tokenizer_stages import FRAME

_FINISH_REASONS_SINCE = (2026, 2)
_WAS_CUT = "The answer was cut at max_new_tokens, or because the KV cache is full."


@dataclass(frozen=True)
class _Graph:
    xml: str
    bin: str
    properties: Properties


def _python(value: object) -> str:
    return ascii(value) if isinstance(value, str) else pprint.pformat(value, width=100, sort_dicts=False)


def _cpp(value: object) -> str:
    if isinstance(value, dict):
        return "ov::AnyMap{" + ", ".join(f"{{{_cpp(key)}, {_cpp(inner)}}}" for key, inner in value.items()) + "}"
    if isinstance(value, str):
        data = value.encode(errors="surrogateescape")
        return (
            '"'
            + "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in data)
            + '"'
        )
    return str(value)


def _render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"python": _python, "cpp": _cpp}
    return environment.get_template(f"{template}.jinja").render(values, max_new_tokens=MAX_NEW_TOKENS, was_cut=_WAS_CUT)


def install_line(model: Model, *, static: bool = False, from_hub: bool = False) -> str:
    """optimum-intel and transformers are pinned to the releases that were tested."""
    family = model.family
    if model.target.genai and not static:
        packages = ['"openvino-genai>={}.{}"'.format(*oldest_genai(model)), "pillow", *["huggingface-hub"] * from_hub]
        return f"pip install {' '.join(packages)}"
    versions = library_versions(choose_toolchain(family).pins)
    pinned = ("openvino", "transformers") if static else ("optimum-intel", "openvino", "transformers")
    packages = [f"{name}=={versions[name]}" for name in pinned]
    return f"pip install {' '.join([*packages, 'torchvision', *family.packages, *family.processor_needs])}"


def _place(folder: str, revision: str | None) -> str:
    return f"snapshot_download({folder!a}, revision={revision!a})" if revision else ascii(folder)


def _frame(model: Model) -> list[int]:
    """The ids that are no part of an answer."""
    tokenizers = inspect_tokenizers(model)
    return sorted(tokenizers.get(FRAME) or stop_ids(model, tokenizers))


def python_program(folder: str, model: Model, revision: str | None = None, json_schema: str | None = None) -> str:
    """With a `revision`, `folder` is a Hub id."""
    target = model.target
    return _render(
        "genai.py" if target.genai else "optimum.py",
        install=install_line(model, from_hub=bool(revision)),
        place=_place(folder, revision),
        revision=revision,
        device=runtime_device_name(target),
        properties=recommended_properties(target),
        has_finish_reasons=target.genai and oldest_genai(model) >= _FINISH_REASONS_SINCE,
        grid=model.pixel_grid,
        json_schema=json_schema,
        has_blob=target.device == Device.NPU and precompiled_for(model.directory),
        blob=blob_file("{platform}"),
        frame=None if target.genai else _frame(model),
        remote_code=model.family.remote_code,
        pads_to_square=model.family.pads_to_square,
        processor_class="AutoImageProcessor" if model.family.default_preprocessor else "AutoProcessor",
    )


def cpp_program(folder: str, model: Model, json_schema: str | None = None) -> str:
    target = model.target
    properties = recommended_properties(target)
    if target.device == Device.NPU:
        properties = merged(properties, {"DEVICE_PROPERTIES": {"NPU": {"CACHE_DIR": "npu-cache"}}})
    return _render(
        "genai.cpp",
        folder=folder,
        json_schema=json_schema,
        grid=model.pixel_grid,
        device=target.device_name,
        properties=properties,
        has_finish_reasons=oldest_genai(model) >= _FINISH_REASONS_SINCE,
    )


def request_program(name: str, model: Model, json_schema: str | None = None) -> str:
    """For OVMS, which serves the model as `name`."""
    return _render("request.py", name=name, port=PORT, json_schema=json_schema, grid=model.pixel_grid)


def why_no_static_program(model: Model) -> UsageError | None:
    encoder = model.family.encoder
    if model.family.carried or (encoder and encoder.shapes_follow_image):
        message = f"There is no program for the static graphs of {model.family.title}, whose images need more code."
        return UsageError(message, "Use `--runtime genai --device npu`, which makes the language model static itself.")
    directory = model.directory
    with contextlib.suppress(Blocked):
        if has_static_graphs(directory) and len(static_submodels(directory, model.submodels)) == len(model.submodels):
            return None
    return UsageError(
        f"Not every submodel of {directory.name} has static graphs.", "Build it with `target.device: npu`."
    )


def drives_static_graphs(model: Model) -> bool:
    """Whether the static program is the one for this target."""
    return needs_static_graphs(model) and why_no_static_program(model) is None


def static_program(folder: str, model: Model, revision: str | None = None) -> str:
    """For a family that cuts images into tiles of one size. transformers prepares them."""
    if refusal := why_no_static_program(model):
        raise refusal
    family = model.family
    device = model.target.device
    graphs = {}
    for submodel in model.submodels:
        properties = static_graph(family, submodel) if device == Device.NPU else {}
        for phase in phases_of(submodel):
            xml = static_file(submodel, phase)
            name = f"{submodel.name}_{phase}".rstrip("_")
            graphs[name] = _Graph(xml if xml in model.directory.sizes else submodel.xml, submodel.bin, properties)
    lines, columns = _patch_positions(model)
    return _render(
        "static.py",
        install=install_line(model, static=True),
        place=_place(folder, revision),
        revision=revision,
        device=model.target.device_name,
        shapes=read_shapes(model.directory),
        stop_ids=stop_ids(model, inspect_tokenizers(model)),
        frame=_frame(model),
        graphs=graphs,
        row_token=model.imaging.row_token,
        patch_lines=lines,
        patch_columns=columns,
    )


def _patch_positions(model: Model) -> tuple[list[int], list[int]]:
    """Of an encoder that takes them: the position of each line's first patch, and of each patch in the first line."""
    form = model.family.older_form
    if not (form and form.relabel and model.graph(Role.VISION).input(FED)):
        return [], []
    positions = form.relabel.fixed_inputs(model.settings)[FED][0].tolist()
    along = math.isqrt(len(positions))
    return positions[::along], positions[:along]
