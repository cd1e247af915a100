"""Whether the language model survives the rewrites for paged attention and for the NPU.

Both rewrites delete inputs and rewire the readers that they know. Any other reader is left pointing at a
parameter that is gone, in a graph that is valid and runs on a CPU.
"""

from collections.abc import Iterator

from vlmconvert.core.wording import shortened
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.families import Role
from vlmconvert.ir.graph import Layer
from vlmconvert.ir.stray_readers import (
    ATTENTION,
    paged_attention_suspects,
    stray_beam_reader,
    stray_cache_reader,
    stray_head_reader,
)
from vlmconvert.kinds import Device, Runtime, Severity
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import weights_file
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.npu import NPU_PREFILL_CHUNK
from vlmconvert.modeldir.properties import npu_properties

from ..check import Check, NotApplicable, require_genai, require_npu
from ..evidence import PAGED_REWRITE
from ..rule import Fault, rule
from ..unfinished import unfinished
from .parameters import EXPORT_AGAIN


def _paged_attention_severity(model: Model) -> Severity:
    """OVMS insists on paged attention. GenAI falls back to a slower backend."""
    require_genai(model)
    if model.target.device == Device.NPU:
        raise NotApplicable("the NPU does not use paged attention")
    return "error" if model.target.runtime == Runtime.OVMS else "warning"


def _named(layer: Layer) -> str:
    return f"{shortened(layer.type)} {shortened(layer.name)!r}"


@rule("PARAM007", "error")
def no_fused_attention(model: Model, check: Check) -> Iterator[Fault]:
    """The language model computes attention with plain operations, and has no ScaledDotProductAttention layer.

    The paged-attention rewrite says `No ScaledDotProductAttention operation observed in the graph`. OVMS stops
    there. GenAI falls back to a slower backend, so for it this is a warning.
    """
    severity = _paged_attention_severity(model)
    if not model.graph(Role.LANGUAGE).of_type(ATTENTION):
        message = "The graph has no ScaledDotProductAttention, so it cannot use paged attention."
        fix = "Export again with a current optimum-intel, and do not force eager attention in config.json."
        yield Fault(model.file_of(Role.LANGUAGE), message, fix, severity=severity)


@rule("PARAM008", "error", needs=[PAGED_REWRITE])
def dangling_after_paged_attention(model: Model, check: Check) -> Iterator[Fault]:
    """Something other than attention reads `beam_idx` or `attention_mask`.

    The paged-attention rewrite removes both inputs and then says `Model references undeclared parameters`. OVMS
    stops there; GenAI falls back to a slower backend. The layers that read them are found in the XML, and
    a suspected fault is confirmed by running the real rewrite. Without the weights it cannot be confirmed and is a
    warning.
    """
    severity = _paged_attention_severity(model)
    file = model.file_of(Role.LANGUAGE)
    suspects = paged_attention_suspects(model.graph(Role.LANGUAGE))
    if check.has_finding("PARAM007"):
        raise Blocked("PARAM007 must be fixed first")
    is_remote = weights_file(file) in model.directory.remote
    dangling = tuple(suspects) if is_remote else check.read(PAGED_REWRITE)
    if isinstance(dangling, WorkerFailure):
        if not dangling.lost:
            raise Blocked(f"the paged-attention rewrite {dangling.what} for another reason")
        yield unfinished("trying the paged-attention rewrite", dangling, file)
        return
    for name, reader in suspects.items():
        if name in dangling:
            message = f"{_named(reader)} reads {name}, which the paged-attention rewrite removes."
            yield Fault(file, message, EXPORT_AGAIN, severity="warning" if is_remote else severity)


@rule("PARAM009", "error", concerns=require_genai)
def dangling_after_npu_rewrite(model: Model, check: Check) -> Iterator[Fault]:
    """Something reads the KV cache or `beam_idx` in a way that the NPU's rewrite does not follow.

    The NPU plugin removes `beam_idx`, and for the prompt it removes the empty cache inputs and rewires their Concat
    and ShapeOf readers. With any other reader it says `Model references undeclared parameters:
    past_key_values.9.value`. A prompt limit above 1,024 makes it take the prompt in chunks and keep the cache
    inputs, except for Gemma 3. For a CPU or GPU target this is a warning.
    """
    if not model.family.genai_on_npu and model.target.device != Device.NPU:
        raise NotApplicable("the family does not run on the NPU")
    graph = model.graph(Role.LANGUAGE)
    file = model.file_of(Role.LANGUAGE)
    on_npu = model.target.device == Device.NPU
    if (reader := stray_beam_reader(graph)) and not check.has_finding("PARAM008"):
        message = f"{_named(reader)} reads beam_idx, which the NPU plugin removes."
        yield Fault(file, message, EXPORT_AGAIN, severity=None if on_npu else "warning")
    if stray := stray_cache_reader(graph):
        chunks = model.family.npu_prefills_in_chunks
        fails = on_npu and not (chunks and (model.target.max_prompt_len or 0) > NPU_PREFILL_CHUNK)
        message = f"{_named(stray[1])} reads {shortened(stray[0])}, which the NPU plugin removes for the prompt."
        fix = f"Load with MAX_PROMPT_LEN above {NPU_PREFILL_CHUNK}, which keeps that input. Or export again."
        yield Fault(file, message, fix if chunks else EXPORT_AGAIN, severity=None if fails else "warning")


@rule("PARAM010", "error", concerns=require_genai, after=("PARAM009",))
def dangling_after_cutting_the_head(model: Model, check: Check) -> Iterator[Fault]:
    """A layer after the output layer reads one of the model's inputs.

    The NPU plugin's pass `CutLMHead` moves the output layer, with a bias or a soft cap that follows it, into a graph of
    its own, which gets the hidden state alone. It then says `Model references undeclared parameters`.
    """
    require_npu(model)
    if npu_properties(model.target).get("NPUW_LLM_SHARED_HEAD") in ("NO", False):
        raise NotApplicable("the output layer is not to be cut off")
    if reader := stray_head_reader(model.graph(Role.LANGUAGE)):
        message = f"{_named(reader)} follows the output layer and depends on an input, which the NPU plugin cuts off."
        fix = "Load with NPUW_LLM_SHARED_HEAD=NO among the NPU's properties. Or export again, without that layer."
        yield Fault(model.file_of(Role.LANGUAGE), message, fix)
