"""Put questions to a directory in a worker, and say in plain words why it failed."""

from collections.abc import Callable, Iterator

from vlmconvert.core.cache import new_log
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.progress import Progress, Step
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.core.workers import run_worker
from vlmconvert.modeldir.model import Model
from vlmconvert.runtime.batch_job import answer_in_batches
from vlmconvert.runtime.conversation_job import Conversation, Replied, converse
from vlmconvert.runtime.known_errors import fix_for, gist
from vlmconvert.runtime.load_options import packages_for
from vlmconvert.runtime.questions import Question, way_of
from vlmconvert.runtime.sessions import Load


class RuntimeFailed(VlmconvertError):
    @property
    def is_the_machines(self) -> bool:
        """Whether it ran out of memory or was ended from outside, which says nothing about the question."""
        failure = self.__cause__
        assert isinstance(failure, WorkerFailure)
        return failure.out_of_memory or not (failure.raised or failure.crashed)


def hold_conversation(
    model: Model,
    load: Load,
    questions: Iterator[Question],
    on_reply: Callable[[Replied], None],
    progress: Progress,
    on_text: Callable[[str], None] | None = None,
    at_once: int = 1,
) -> int:
    """Return the worker's peak memory. A question is taken when fewer than `at_once` are being answered."""

    def relay(event: Replied | str) -> None:
        if isinstance(event, Replied):
            on_reply(event)
        elif on_text:
            on_text(event)

    packages = packages_for(load, progress)
    log = new_log("run")
    peaks: list[int] = []
    request = Conversation(load, streams=on_text is not None, at_once=at_once)
    job = answer_in_batches if at_once > 1 else converse
    progress(Step(f"Loading the model {way_of(model, load)} on {load.device_text}"))
    try:
        run_worker(
            job, request, on_event=relay, log=log, packages=packages, inputs=questions, on_peak_memory=peaks.append
        )
    except WorkerFailure as failure:
        detail = f": {gist(failure.detail)}" if failure.detail else ""
        fix = f"{fix_for(str(failure))} `vlmconvert validate` may name the cause. The log is {log}"
        raise RuntimeFailed(f"The runtime {failure.what}{detail}.", fix) from failure
    return peaks[0]
