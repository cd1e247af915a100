"""Let a source answer samples, and keep only what it said."""

from pathlib import Path

from vlmconvert.core.progress import Step
from vlmconvert.core.worker_messages import Emit
from vlmconvert.evaluation.agreement_job import ScoringRequest, each_sample, raise_if_out_of_memory
from vlmconvert.evaluation.said import Said
from vlmconvert.runtime.sessions import Unsupported
from vlmconvert.samples.sample import Sample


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
