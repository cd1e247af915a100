"""The jobs of a comparison. Each loads one model, so the source and the result are never in memory together."""

import os
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from vlmconvert.core import upstream
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.progress import Step
from vlmconvert.core.worker_failure import Shortage, shortage_of
from vlmconvert.core.worker_messages import Emit
from vlmconvert.evaluation.agreement import ProbeResult
from vlmconvert.evaluation.said import Said
from vlmconvert.evaluation.scorers import ScoredAnswer, ScoredModel, Scorer, Tap
from vlmconvert.families import Array
from vlmconvert.modeldir.rotation import rotated_back
from vlmconvert.runtime.sessions import Unsupported
from vlmconvert.samples.sample import Sample

KEPT_TOKENS = 1024
"""Of each of the source's distributions, the likeliest tokens are stored and the rest counts as one."""
_WORST_KL = 100.0
"""Stands for scores that are not numbers."""


@dataclass(frozen=True)
class ScoringRequest:
    model: ScoredModel
    samples: tuple[Sample, ...]
    store: Path
    """Holds one file for each sample: the source's reading or answer, or for calibration what the graphs were fed."""
    memo: Path
    stage: str
    most_tokens: int
    thorough: bool = True
    """Also generate, and try each probe with a blank image."""


def stored_file(store: Path, sample: Sample) -> Path:
    return store / f"{sample.identity}.npz"


def is_stored(store: Path, sample: Sample) -> bool:
    """A sample that was left out does not count, since the cause may have passed."""
    try:
        with zipfile.ZipFile(stored_file(store, sample)) as archive:
            return archive.namelist() not in ([], ["left_out.npy"]) and archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False


def _save(store: Path, sample: Sample, arrays: dict[str, Any]) -> None:
    partial = store / f"partial-{os.getpid()}.npz"
    np.savez(partial, **arrays)
    partial.replace(stored_file(store, sample))


def open_scorer(model: ScoredModel, tap: Tap) -> Scorer:
    if model.graphs:
        from vlmconvert.evaluation.graph_scorer import GraphScorer

        return GraphScorer(model.graphs, tap)
    from vlmconvert.evaluation.processor_scorer import ProcessorScorer

    return ProcessorScorer(model, tap)


def each_sample(request: ScoringRequest, emit: Emit[Step]) -> Iterator[tuple[Scorer, Tap, Sample]]:
    if not request.model.trust_remote_code:
        upstream.without_packages("sklearn", "onnx", "datasets", "pandas")
    tap = Tap(request.model, request.memo)
    scorer = open_scorer(request.model, tap)
    for number, sample in enumerate(request.samples):
        emit(Step(request.stage, number, len(request.samples), "samples"))
        tap.fed.clear()
        scorer.context = sample.context
        yield scorer, tap, sample


def raise_if_out_of_memory(reason: Unsupported) -> None:
    """That is no limit of the model, and leaving the sample out would change the result."""
    if reason.__cause__ and shortage_of(reason.__cause__) is Shortage.MEMORY:
        raise reason.__cause__


def _log_softmax(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def record_reference(request: ScoringRequest, emit: Emit[Step]) -> None:
    for scorer, _, sample in each_sample(request, emit):
        try:
            scored = scorer.answer(sample.prompt, sample.open_images(), request.most_tokens)
        except Unsupported as reason:
            raise_if_out_of_memory(reason)
            _save(request.store, sample, {"left_out": str(reason)})
            continue
        if np.isnan(scored.logits).any():
            raise VlmconvertError(f"The source's own scores are NaN for {sample.name}.", "Check the checkpoint.")
        scores = _log_softmax(scored.logits)
        ids = np.argsort(-scores, axis=-1, kind="stable")[:, :KEPT_TOKENS]
        likeliest = {"ids": ids.astype(np.int32), "scores": np.take_along_axis(scores, ids, -1)}
        answer = {"tokens": scored.tokens, "text": scorer.decode(scored.tokens)}
        _save(request.store, sample, {**likeliest, **answer, "rows": scored.image_rows})


def record_activations(request: ScoringRequest, emit: Emit[Step]) -> None:
    """What each graph is fed for a sample and the model's own answer to it, as `call/submodel/port`."""
    for scorer, tap, sample in each_sample(request, emit):
        try:
            tokens = scorer.answer(sample.prompt, sample.open_images(), request.most_tokens).tokens
            tap.fed.clear()
            scorer.follow(sample.prompt, sample.open_images(), tokens)
        except Unsupported as reason:
            raise_if_out_of_memory(reason)
            tap.fed.clear()
        calls = enumerate(tap.fed)
        _save(
            request.store,
            sample,
            {f"{n}/{name}/{port}": v for n, (name, inputs) in calls for port, v in inputs.items()},
        )


def divergence(ids: Array, scores: Array, logits: Array) -> Array:
    """KL(source || model) at each position, in nats. `scores` are the source's log-probabilities of `ids`."""
    if ids.max() >= logits.shape[-1]:
        raise VlmconvertError("The model has a smaller vocabulary than the source.", "Name the model's own source.")
    with np.errstate(all="ignore"):
        theirs = np.take_along_axis(_log_softmax(logits), ids, -1)
        rest, their_rest = (np.maximum(1 - np.exp(part).sum(-1), 1e-12) for part in (scores, theirs))
        total = (np.exp(scores) * (scores - theirs)).sum(-1) + rest * np.log(rest / their_rest)
    return np.asarray(np.nan_to_num(total, nan=_WORST_KL).clip(0, _WORST_KL))


def similarity(rows: Array, others: Array) -> float | None:
    """The mean cosine between each image row and the source's."""
    if not rows.size or rows.shape != others.shape:
        return None
    with np.errstate(all="ignore"):
        cosines = (rows * others).sum(-1) / (np.linalg.norm(rows, axis=-1) * np.linalg.norm(others, axis=-1))
    return float(np.nan_to_num(cosines, posinf=0, neginf=0).mean())


def score(request: ScoringRequest, emit: Emit[Step]) -> list[ProbeResult | str]:
    """Return each probe's result, or why it was left out."""
    results: list[ProbeResult | str] = []
    for scorer, _, probe in each_sample(request, emit):
        with np.load(stored_file(request.store, probe)) as stored:
            source = dict(stored)
        try:
            if "left_out" in source:
                raise Unsupported(str(source["left_out"]))
            results.append(_scored(scorer, probe, source, request))
        except Unsupported as reason:
            raise_if_out_of_memory(reason)
            results.append(str(reason))
    return results


def _scored(scorer: Scorer, probe: Sample, source: dict[str, Array], request: ScoringRequest) -> ProbeResult:
    def mean_kl(scored: ScoredAnswer) -> float:
        return float(divergence(source["ids"], source["scores"], scored.logits).mean())

    tokens = source["tokens"].tolist()
    images = probe.open_images()
    scored = scorer.follow(probe.prompt, images, tokens)
    agreed = int((scored.logits.argmax(-1) == tokens).sum())
    answer = ""
    if request.thorough:
        own = tokens if agreed == len(tokens) else scorer.answer(probe.prompt, images, request.most_tokens).tokens
        answer = scorer.decode(own)
    kl_without_image = None
    if request.thorough and images:
        blanks = [Image.new("RGB", image.size, "grey") for image in images]
        kl_without_image = mean_kl(scorer.follow(probe.prompt, blanks, tokens))
    image_rows = scored.image_rows
    if request.model.is_rotated and image_rows.size:
        image_rows = rotated_back(image_rows)
    return ProbeResult(
        name=probe.name,
        prompt=probe.prompt,
        tokens=len(tokens),
        agreed=agreed,
        kl=mean_kl(scored),
        kl_without_image=kl_without_image,
        image_similarity=similarity(source["rows"], image_rows),
        source_answer=str(source["text"]),
        answer=answer,
    )


def answer_file(store: Path, sample: Sample) -> Path:
    return store / f"{sample.identity}.json"


def record_answers(request: ScoringRequest, emit: Emit[Step]) -> list[Said]:
    """A refusal is not kept, since its cause may pass."""
    answers = []
    for scorer, _, sample in each_sample(request, emit):
        try:
            answers.append(scorer.reply(sample.prompt, sample.open_images(), request.most_tokens))
            answers[-1].keep(answer_file(request.store, sample))
        except Unsupported as reason:
            raise_if_out_of_memory(reason)
            answers.append(Said("", refusal=str(reason)))
    return answers
