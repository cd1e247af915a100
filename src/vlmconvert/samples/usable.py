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
_ALWAYS_TOLERATED = 10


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
        """Refuse a set of which little is usable, since a score of the rest would pass for the set's."""
        usable = len(self.samples)
        if self.left_out and (not usable or len(self.left_out) > max(_ALWAYS_TOLERATED, usable)):
            place, error = self.left_out[0]
            count = f"Only {usable:,} of the {usable + len(self.left_out):,} samples" if usable else "No sample"
            raise UsageError(f"{count} of {self.origin} can be used. {place}: {error.message}", error.fix)
        for place, error in self.left_out[:MOST_EXPLAINED]:
            note(f"{place} is left out: {error.message} {error.fix}")
        if others := [place for place, _ in self.left_out[MOST_EXPLAINED:]]:
            remaining = counted(len(self.samples), "sample")
            note(f"Also left out, which leaves {remaining} of {self.origin}: {listed(others, most=_MOST_NAMED)}.")
        return self.samples
