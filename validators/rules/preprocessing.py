"""Whether images are prepared as the vision graphs need them."""

from collections.abc import Iterator

from vlmconvert.core.wording import listed, shortened
from vlmconvert.families import Claim, Measure, Role, UnusableValue, carrier_settings
from vlmconvert.ir.graph import ABSENT, Shape, TensorType, shape_text
from vlmconvert.ir.weights import table_rows
from vlmconvert.kinds import Correction, Repair, Severity
from vlmconvert.modeldir.directory import Blocked, preprocessor_values
from vlmconvert.modeldir.files import CONFIG, PREPROCESSOR, PROCESSOR
from vlmconvert.modeldir.image_limits import limits_in, wanted_limits
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.patch_positions import BUILT_IN, wrong_positions
from vlmconvert.modeldir.token_budget import assorted_layouts, layouts_for

from ..check import Check, NotApplicable, require_genai
from ..rule import Fault, rule

RESTORE = "Restore the value from the source model. These sizes are part of the weights and cannot be changed."
_SETTINGS_THAT_MATTER = (
    *("size", "crop_size", "image_mean", "image_std", "min_pixels", "max_pixels"),
    *("patch_size", "merge_size", "image_grid_pinpoints", "max_image_size"),
)


def _measured(model: Model, claim: Claim) -> tuple[int, ...]:
    """The values that the graphs allow. Empty where they do not show it."""
    vision = model.graph(Role.VISION)
    measure = claim.measure
    shown_by = model.family.submodel(claim.submodel or model.family.image_rows_from or Role.VISION)
    last = model.graph(shown_by.name)
    output = last.output() or ABSENT
    value: int | None = None
    if measure in (Measure.PATCH_EDGE, Measure.PATCH_FRAMES):
        kernels = [layer.input(1) for layer in vision.of_type("Convolution")]
        value = kernels[0].axis(-1 if measure is Measure.PATCH_EDGE else -3) if kernels else None
    elif measure is Measure.TILE_PATCHES:
        length = next((layer.input(0).axis(-2) for layer in vision.of_type("ScaledDotProductAttention")), None)
        return (length, length - 1) if length else ()  # some encoders add a class token
    elif measure in (Measure.TILE_ROWS, Measure.ROW_WIDTH):
        value = output.axis(1 if measure is Measure.TILE_ROWS else -1)
    elif measure is Measure.MERGED_PATCHES:
        patch = last.input(shown_by.first_port)
        final = [
            layer
            for layer in last.of_type("MatMul")
            if any(t.axis(-1) == output.axis(-1) for t in layer.outputs.values())
        ]
        merged = final[-1].input(0).axis(-1) if final else None
        single = patch.axis(-1) if patch else None
        if single and any(layer.name == Correction.LEARNED_POSITIONS for layer in last.layers.values()):
            single //= 2  # its positions come beside it
        value = merged // single if merged and single else None
    elif measure is Measure.POSITIONS:
        value = table_rows(last)
    elif measure is Measure.DEEPSTACK_LEVELS:
        levels = last.output(claim.output)
        value = levels.axis(0) if levels else 0
    return () if value is None else (value,)


def broken_claims(model: Model, check: Check, *, rows: bool) -> Iterator[tuple[Claim, str, int]]:
    """Each claim that the graphs contradict, with a description of its setting and the graphs' value."""
    claims = [claim for claim in model.imaging.claims(model.settings) if (claim.measure is Measure.TILE_ROWS) == rows]
    if not claims and model.imaging.layout:
        raise NotApplicable("the family has no such setting")
    if not claims:
        raise Blocked(f"the image settings of {model.family.title} are not known")
    for claim in claims:
        allowed = _measured(model, claim)
        if not allowed:
            check.leave_out(f"the graphs do not show their {claim.measure.value}")
        elif claim.value not in allowed:
            stated = claim.source.get(claim.key)
            setting = f"{claim.key} is {'absent, so a default is used' if stated is None else shortened(stated)}"
            square = [value for value in allowed if value**0.5 % 1 == 0]
            yield claim, setting, (square or allowed)[0]


@rule("SHAPE005", "error", after=("FILE005",))
def preprocessing_mismatch(model: Model, check: Check) -> Iterator[Fault]:
    """A patch, merge or crop size differs from what the vision graphs were built for.

    The graphs hold these sizes in their weights. Another value, or GenAI's default for an absent one, fails in a
    Reshape or an Add deep inside the encoder.
    """
    for claim, setting, measured in broken_claims(model, check, rows=False):
        message = f"{setting}, which makes {claim.value} {claim.measure.value}, but the graphs have {measured}."
        yield Fault(claim.source.file, message, RESTORE, measured, claim.value)
        return  # the later sizes derive from the earlier


def _fits(tensor: TensorType, fed: Shape) -> bool:
    return all(None in (have, want) or have == want for have, want in zip(tensor.shape or (), fed, strict=False))


@rule("SHAPE006", "error", after=("FILE005", "SHAPE005"))
def static_graph_mismatch(model: Model, check: Check) -> Iterator[Fault]:
    """A submodel has a static shape, but the runtime feeds it other shapes.

    LLaVA and Gemma 3 resize every image to one size, so their encoders may be static. Other families vary the number
    of patches or tiles, and a static graph fails on a tensor's shape. If the stated image size fits, the other
    sizes are a warning, and so is an input that GenAI replaces with its own preprocessing.
    """
    fix = "Use the dynamic graph at the top of the directory. `static: true` in a recipe keeps static copies apart."
    with check.part():
        ids = model.graph(Role.TEXT_EMBEDDINGS).input("")
        if ids and ids.axis(-1) is not None:
            message = f"The input has the shape {shape_text(ids.shape)}, but runtimes feed any number of tokens."
            yield Fault(model.file_of(Role.TEXT_EMBEDDINGS), message, fix, "a dynamic length", ids.axis(-1))
    imaging = model.imaging
    stated = model.target.image_size
    pixels = model.graph(Role.VISION).input("pixel_values")
    if imaging.one_tile and not model.target.genai and pixels and pixels.axis(0):
        message = f"It takes {shape_text(pixels.shape)}, but optimum-intel feeds all images of a prompt at once."
        yield Fault(
            model.file_of(Role.VISION),
            message,
            fix,
            severity=None if model.target.images > 1 else "warning",
        )
    if imaging.layout is None:
        raise Blocked(f"the image sizes of {model.family.title} are not known")
    layouts = assorted_layouts(imaging, model.settings)
    if stated:
        try:
            layouts = {stated: layouts_for(imaging, model.settings, stated, 1)[0], **layouts}
        except ValueError:
            stated = None
    for submodel in model.submodels:
        tensor = model.graph(submodel.name).input(submodel.first_port) if submodel.image_axes else None
        if tensor is None:
            continue
        for size, layout in layouts.items():
            if not _fits(tensor, fed := layout.encoder_input[: submodel.image_axes]):
                message = f"It takes {shape_text(tensor.shape)}, but an image of {size} gives {shape_text(fed)}."
                grafted = submodel.role == Role.VISION and model.target.genai and imaging.genai_replaces_input
                mild = grafted or (stated is not None and size != stated)
                yield Fault(submodel.xml, message, fix, shape_text(fed), tensor, "warning" if mild else None)
                return


@rule("SHAPE007", "error", concerns=require_genai)
def silent_default(model: Model, check: Check) -> Iterator[Fault]:
    """GenAI will prepare images differently from the model's own processor, without a warning.

    For an absent key GenAI takes a built-in value: a mean of 0 and a deviation of 1, no slices for MiniCPM-V. It
    never reads `do_normalize`, `do_rescale` or `rescale_factor`. Wrong normalisation changes every answer and is an
    error; the other keys are warnings.
    """
    values = model.settings.preprocessor
    defaults = model.imaging.genai_defaults
    absent = [default for default in defaults if values.get(default.key) is None]
    if absent:
        message = f"{listed(f'{default.key} is absent, so GenAI takes {default.default}' for default in absent)}."
        severity: Severity | None = None if any(default.certainly_wrong for default in absent) else "warning"
        yield Fault(values.file, message, "Copy the values from the source model's processor.", severity=severity)
    factor = 1 if values.get("do_rescale") is False else values.get("rescale_factor")
    if defaults and type(factor) in (int, float) and abs(factor * 255 - 1) > 0.01:
        message = f"The processor multiplies pixels by {factor:g}, but GenAI always divides them by 255."
        fix = "Set do_rescale to true and rescale_factor to 1/255, and scale the mean and the deviation to match."
        yield Fault(values.file, message, fix, "1/255", factor)
        return
    for default in defaults:
        value = values.get(default.key)
        numbers = value if isinstance(value, list) and len(value) == 3 else [value]
        if default.certainly_wrong and value is not None:
            if not all(type(number) in (int, float) for number in numbers) or (default.default and 0 in numbers):
                raise UnusableValue(values.file, default.key, value, "three numbers, none of them zero for a deviation")
            if values.get("do_normalize") is False and set(numbers) != {default.default}:
                message = f"do_normalize is false, but GenAI ignores that and applies {default.key}."
                yield Fault(values.file, message, "Set the mean to 0 and the deviation to 1.", default.default, value)
                return


@rule("SHAPE008", "warning")
def preprocessor_copies_differ(model: Model, check: Check) -> Iterator[Fault]:
    """processor_config.json and preprocessor_config.json disagree.

    transformers prefers the nested copy. GenAI does so only when the file also has video settings. An edit to one
    file then takes effect in one runtime, or in none.
    """
    nested = model.directory.values(PROCESSOR, optional=True).get("image_processor")
    if not isinstance(nested, dict):
        raise NotApplicable("there is one copy of the image settings")
    flat = model.directory.values(PREPROCESSOR)
    for key in _SETTINGS_THAT_MATTER:
        if flat.get(key) != nested.get(key):
            message = f"{key} is {shortened(flat.get(key))} here, but {shortened(nested.get(key))} in {PROCESSOR}."
            fix = "Give both files the same values."
            yield Fault(PREPROCESSOR, message, fix, nested.get(key), flat.get(key), repair=Repair.ALIGN_IMAGE_SETTINGS)
            return


@rule("SHAPE009", "error", after=("FILE005", "SHAPE005"), stops_others=False)
def misplaced_patches(model: Model, check: Check) -> Iterator[Fault]:
    """The vision graph of Idefics3 or SmolVLM sees each patch of an image in the wrong place.

    With transformers 4.55 to 4.57, optimum-intel gives the patches the positions 0, 0, 1, 2 and so on along each side.
    The model still answers fluently, but it reads less well, and its boxes lie too far up and left. Every export by
    optimum-cli has this fault. A graph that holds the right positions itself is right whatever it is fed.
    """
    positions_for = model.family.patch_positions
    if positions_for is None:
        raise NotApplicable("it concerns Idefics3 and SmolVLM")
    if BUILT_IN in model.passes_off:
        raise Blocked(f"the recipe switched the pass {BUILT_IN} off")
    layer = wrong_positions(model.graph(Role.VISION), positions_for(model.settings).size)
    if layer is None:
        return
    if layer.name == BUILT_IN:
        message = "It holds the positions of the patches for another tile size than max_image_size gives."
    elif layer.type == "Const":
        message = "It holds positions that move each patch of an image up and left by one."
    else:
        message = "It takes its positions from optimum-intel, which moves each patch of an image up and left by one."
    fix = "Build the model again with vlmconvert."
    yield Fault(model.file_of(Role.VISION), message, fix, repair=Repair.CORRECT_PATCH_POSITIONS)


@rule("SHAPE010", "error", after=("FILE005",))
def generic_form_is_edited(model: Model, check: Check) -> Iterator[Fault]:
    """The settings of a model in the generic form are not those that its graphs need.

    Its vision graph does the image processor's work, so preprocessor_config.json only makes GenAI hand an image over.
    With the source's own file in its place, or with another limit in config.json, the answers are fluent and wrong.
    """
    carried = model.family.carried
    if carried is None:
        raise NotApplicable("it concerns the generic form")
    settings = model.settings.preprocessor
    fix = "Restore the file that the build wrote. To change an image's size, build again with other `prompt` settings."
    if (label := model.config.get("model_type")) != carried.carrier.label:
        message = f"model_type is {shortened(label)}, but GenAI runs these graphs only as {carried.carrier.label}."
        yield Fault(CONFIG, message, fix, carried.carrier.label, label)
    stated = preprocessor_values(model.directory, model.target)
    for key, needed in carrier_settings(carried, settings).items():
        if stated.get(key) != needed:
            message = f"{key} is {shortened(stated.get(key))}, but the graphs need {needed}."
            yield Fault(stated.file, message, fix, needed, stated.get(key))
            break
    in_graph = limits_in(model.graph(Role.VISION))
    for name, limit in wanted_limits(carried, settings).items():
        if in_graph.get(name) != limit:
            message = f"It gives {limit} for {name}, but the vision graph holds {in_graph.get(name)}."
            yield Fault(CONFIG, message, fix, in_graph.get(name), limit)
