"""What a worker sends to its parent: a line that ends the noise of start-up, and then pickled messages."""

import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

E = TypeVar("E")

START = b"vlmconvert worker messages\n"


@dataclass(frozen=True)
class Event:
    value: Any


@dataclass(frozen=True)
class SilenceLimit:
    seconds: float | None


@dataclass(frozen=True)
class Waiting:
    """For the parent's next input."""


@dataclass(frozen=True)
class Returned:
    value: Any


@dataclass(frozen=True)
class Raised:
    error: Exception


WorkerMessage = Event | SilenceLimit | Waiting | Returned | Raised


class Emit(Generic[E]):
    """The second argument of every job. Calling it hands an event to the parent."""

    def __init__(self, send: Callable[[WorkerMessage], None]) -> None:
        self._send = send

    def __call__(self, event: E) -> None:
        self._send(Event(event))

    def limit_silence(self, seconds: float | None) -> None:
        """Set how long the job may go without an event from now on."""
        self._send(SilenceLimit(seconds))

    def next_input(self) -> Any:
        """Wait for the next of the parent's `inputs`. Return None when there is no more."""
        self._send(Waiting())
        return pickle.load(sys.stdin.buffer)
