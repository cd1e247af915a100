"""Leave out the samples that cannot be used, and say which."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from vlmconvert.core.errors import UsageError
from vlmconvert.core.paths import refuse_link_loop
from vlmconvert.core.wording import counted, listed
from vlmconvert.samples.sample import Sample, facts_of

Note = Callable[[str], None]
MOST_EXPLAINED = 5
_MOST_NAMED = 30


@dataclass
class UsableSamples:
    origin: str
    samples: list[Sample] = field(default_factory=list)
    left_out: list[tuple[str, UsageError]] = field(default_factory=list)

    @contextlib.contextmanager
    def trying(self, place: str) -> Iterator[None]:
        """A refusal in the block leaves out the sample at this place."""
        try:
            yield
        except UsageError as error:
            self.left_out.append((place, error))

    def add(self, sample: Sample) -> None:
        """Open every image, so that a bad one is found before the work starts."""
        for image in sample.images:
            refuse_link_loop(image)
            facts_of(image)
        self.samples.append(sample)

    def reported(self, note: Note) -> list[Sample]:
        """Refuse a set with nothing usable."""
        if self.left_out and not self.samples:
            place, error = self.left_out[0]
            raise UsageError(f"No sample of {self.origin} can be used. {place}: {error.message}", error.fix)
        for place, error in self.left_out[:MOST_EXPLAINED]:
            note(f"{place} is left out: {error.message} {error.fix}")
        if others := [place for place, _ in self.left_out[MOST_EXPLAINED:]]:
            remaining = counted(len(self.samples), "sample")
            note(f"Also left out, which leaves {remaining} of {self.origin}: {listed(others, most=_MOST_NAMED)}.")
        return self.samples
