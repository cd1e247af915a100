"""Turn each sample's prompt and images into the rows that the language model is fed, without loading that model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vlmconvert.core import upstream
from vlmconvert.core.progress import Step
from vlmconvert.core.worker_messages import Emit
from vlmconvert.evaluation.scorers import ScoredModel
from vlmconvert.families import Array
from vlmconvert.runtime.sessions import Load, Unsupported
from vlmconvert.samples.sample import Sample

STAGE = "Encoding the calibration samples"
Encode = Callable[[Sample], dict[str, Array]]


@dataclass(frozen=True)
class EncodePrompts:
    model: ScoredModel
    samples: tuple[Sample, ...]
    folder: Path


def encode_prompts(request: EncodePrompts, emit: Emit[Step]) -> list[Path]:
    """Return a file for each sample that the model takes."""
    encode = _by_graphs(request.model.graphs) if request.model.graphs else _by_optimum(request.model)
    files = []
    for number, sample in enumerate(request.samples):
        emit(Step(STAGE, number, len(request.samples), "samples"))
        file = request.folder / f"prompt-{number}.npz"
        if not file.exists():
            try:
                arrays = encode(sample)
            except Unsupported:
                continue
            np.savez(request.folder / "partial.npz", **arrays)  # type: ignore[arg-type]
            (request.folder / "partial.npz").replace(file)
        files.append(file)
    return files


def _arrays(rows: Array, positions: Array, is_image: Array, features: Array) -> dict[str, Array]:
    """As the fields of a Chunk."""
    return {"rows": rows, "positions": positions.T.astype(np.int64), "is_image": is_image, "features": features}


def _by_graphs(load: Load) -> Encode:
    from vlmconvert.runtime.graph_session import GraphSession

    session = GraphSession(replace(load, properties={}))  # with the CPU's shortcuts, as a runtime encodes an image

    def encode(sample: Sample) -> dict[str, Array]:
        step = session.embedded(sample.prompt, sample.open_images(), context=sample.context)
        return _arrays(step.rows, step.positions, step.is_image, step.features)

    return encode


def _by_optimum(model: ScoredModel) -> Encode:
    from vlmconvert.evaluation.processor_scorer import PromptReader

    reader = PromptReader(model)

    def encode(sample: Sample) -> dict[str, Array]:
        fed = upstream.language_inputs_of(
            reader.model, reader.inputs(sample.prompt, sample.open_images(), sample.context)
        )
        rows = np.asarray(fed["inputs_embeds"])[0]
        positions = np.asarray(fed["position_ids"]).reshape(-1, len(rows))
        return _arrays(rows, positions, np.zeros(len(rows), bool), np.zeros((0, 0, rows.shape[1]), np.float32))

    return encode
