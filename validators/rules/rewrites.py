"""Whether the language model survives the rewrites for paged attention and for the NPU.

Both rewrites delete inputs and rewire the readers that they know. Any other reader is left pointing at a
parameter that is gone, in a graph that is valid and runs on a CPU.
"""

from collections.abc import Iterator

from vlmconvert.core.wording import shortened
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.core.workers import run_worker
from vlmconvert.families import Role
from vlmconvert.ir.graph import Graph, Layer
from vlmconvert.kinds import Device, Runtime
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.files import weights_file
from vlmconvert.modeldir.npu import NPU_PREFILL_CHUNK
from vlmconvert.runtime.rewrite_job import try_paged_attention

from ..report.model import Severity
from ..rule import Fault, rule
from ..subject import NotApplicable, Subject
from ..unfinished import unfinished
from .parameters import EXPORT_AGAIN

_ATTENTION = "ScaledDotProductAttention"
_MASK_PORT = "3"


def _paged_attention_severity(subject: Subject) -> Severity:
    """OVMS insists on paged attention. GenAI falls back to a slower backend."""
    subject.require_genai()
    if subject.target.device == Device.NPU:
        raise NotApplicable("the NPU does not use paged attention")
    return "error" if subject.target.runtime == Runtime.OVMS else "warning"


def _named(layer: Layer) -> str:
    return f"{shortened(layer.type)} {shortened(layer.name)!r}"


def _is_cache_reorder(graph: Graph, layer: Layer) -> bool:
    source = graph.source(layer, 0) if layer.type == "Gather" else None
    if source and source.type == "Convert":
        source = graph.source(source, 0)
    return source is not None and source.type == "ReadValue"


def _stray_beam_reader(graph: Graph) -> Layer | None:
    beam = graph.parameter("beam_idx")
    readers = graph.readers(beam) if beam else []
    return next((layer for layer, port in readers if port != "1" or not _is_cache_reorder(graph, layer)), None)


def _stray_mask_reader(graph: Graph) -> Layer | None:
    """A reader of the mask that reaches an output by another way than attention's mask port."""
    needed: set[Layer] = set()
    pending = graph.of_type("Result")
    while pending:
        layer = pending.pop()
        for port in layer.inputs:
            source = graph.source(layer, port)
            if source and source not in needed and (layer.type, port) != (_ATTENTION, _MASK_PORT):
                needed.add(source)
                pending.append(source)
    mask = graph.parameter("attention_mask")
    readers = graph.readers(mask) if mask in needed and mask else []
    return next((layer for layer, _ in readers if layer in needed and layer.type != _ATTENTION), None)


def _stray_cache_reader(graph: Graph) -> tuple[str, Layer] | None:
    for state in graph.of_type("ReadValue"):
        variable = state.data.get("variable_id", "")
        pending, seen = [state] if variable.startswith("past_key_values") else [], set()
        while pending:
            for reader, _ in graph.readers(pending.pop()):
                if reader.type == "Convert" or _is_cache_reorder(graph, reader):
                    pending += [] if reader in seen else [reader]
                    seen.add(reader)
                elif reader.type not in ("Concat", "ShapeOf"):
                    return variable.partition("present")[0], reader
    return None


@rule("PARAM007", "error")
def no_fused_attention(subject: Subject) -> Iterator[Fault]:
    """The language model spells attention out, with no ScaledDotProductAttention layer.

    The paged-attention rewrite says `No ScaledDotProductAttention operation observed in the graph`. OVMS stops
    there. GenAI falls back to a slower backend, so for it this is a warning.
    """
    severity = _paged_attention_severity(subject)
    if not subject.graph(Role.LANGUAGE).of_type(_ATTENTION):
        message = "The graph has no ScaledDotProductAttention, so it cannot use paged attention."
        fix = "Export again with a current optimum-intel, and do not force eager attention in config.json."
        yield Fault(subject.file_of(Role.LANGUAGE), message, fix, severity=severity)


@rule("PARAM008", "error")
def dangling_after_paged_attention(subject: Subject) -> Iterator[Fault]:
    """Something other than attention reads `beam_idx` or `attention_mask`.

    The paged-attention rewrite removes both inputs and then says `Model references undeclared parameters`. OVMS
    stops there; GenAI falls back to a slower backend. The readers are followed in the XML, and a suspect is
    confirmed by running the real rewrite. Without the weights it cannot be confirmed and is a warning.
    """
    severity, graph, file = (
        _paged_attention_severity(subject),
        subject.graph(Role.LANGUAGE),
        subject.file_of(Role.LANGUAGE),
    )
    if subject.has_finding("PARAM007"):
        raise Blocked("PARAM007 must be mended first")
    suspects = {"beam_idx": _stray_beam_reader(graph), "attention_mask": _stray_mask_reader(graph)}
    if not any(suspects.values()):
        return
    if weights_file(file) in subject.directory.remote:
        failure, severity = tuple(suspects), "warning"
    else:
        try:
            failure = _failure_of_rewrite(subject, file)
        except WorkerFailure as loss:
            yield unfinished("trying the paged-attention rewrite", loss, file)
            return
    for name, reader in suspects.items():
        if reader and name in failure:
            message = f"{_named(reader)} reads {name}, which the paged-attention rewrite removes."
            yield Fault(file, message, EXPORT_AGAIN, severity=severity)


def _failure_of_rewrite(subject: Subject, file: str) -> tuple[str, ...]:
    """Raises WorkerFailure if the worker is lost."""
    subject.directory.local(weights_file(file))
    try:
        return run_worker(try_paged_attention, subject.directory.local(file), silence_limit=120)
    except WorkerFailure as failure:
        if failure.lost:
            raise
        raise Blocked(f"the paged-attention rewrite {failure.what} for another reason") from failure


@rule("PARAM009", "error")
def dangling_after_npu_rewrite(subject: Subject) -> Iterator[Fault]:
    """Something reads the KV cache or `beam_idx` in a way that the NPU's rewrite does not follow.

    The NPU plugin removes `beam_idx`, and for the prompt it removes the empty cache inputs and rewires their Concat
    and ShapeOf readers. With any other reader it says `Model references undeclared parameters:
    past_key_values.9.value`. A prompt limit above 1,024 makes it take the prompt in chunks and keep the cache
    inputs, except for Gemma 3. For a CPU or GPU target this is a warning.
    """
    subject.require_genai()
    if not subject.family.genai_on_npu and subject.target.device != Device.NPU:
        raise NotApplicable("the family does not run on the NPU")
    graph, file, on_npu = (
        subject.graph(Role.LANGUAGE),
        subject.file_of(Role.LANGUAGE),
        subject.target.device == Device.NPU,
    )
    if (reader := _stray_beam_reader(graph)) and not subject.has_finding("PARAM008"):
        message = f"{_named(reader)} reads beam_idx, which the NPU plugin removes."
        yield Fault(file, message, EXPORT_AGAIN, severity=None if on_npu else "warning")
    if stray := _stray_cache_reader(graph):
        chunks = subject.family.npu_prefills_in_chunks
        fails = on_npu and not (chunks and (subject.target.max_prompt_len or 0) > NPU_PREFILL_CHUNK)
        message = f"{_named(stray[1])} reads {shortened(stray[0])}, which the NPU plugin removes for the prompt."
        fix = f"Load with MAX_PROMPT_LEN above {NPU_PREFILL_CHUNK}, which keeps that input. Or export again."
        yield Fault(file, message, fix if chunks else EXPORT_AGAIN, severity=None if fails else "warning")
