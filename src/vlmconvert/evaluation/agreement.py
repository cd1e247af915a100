"""How closely a model answers like its source, and what counts as too far."""

from dataclasses import asdict, dataclass

from vlmconvert.core.wording import counted
from vlmconvert.evaluation.paths import PathResult
from vlmconvert.runtime.sessions import Timing

# Measured on SmolVLM, int8 is well inside these and plain int4 well outside.
LARGE_LOSS_TOP1 = 0.85
LARGE_LOSS_KL = 0.15
IN_TRANSFORMERS = "the source in transformers"
_LEAST_IMAGE_USE = 0.1
_LEAST_SIMILARITY = 0.5
_HARMLESS_KL = 0.05
_CULPRIT_SHARE = 0.25


@dataclass(frozen=True)
class ProbeResult:
    name: str
    prompt: str
    tokens: int
    agreed: int
    """The tokens of the source's answer that the model would have chosen too."""
    kl: float
    kl_without_image: float | None
    """With a blank image in place of each."""
    image_similarity: float | None
    source_answer: str
    answer: str


@dataclass(frozen=True)
class Swap:
    """The figures with one submodel taken uncompressed from the source."""

    submodel: str
    top1: float
    kl: float


@dataclass(frozen=True)
class Trial:
    """One setting that `weights: auto` tried."""

    submodel: str
    setting: str
    size: int
    """Of all submodels together."""
    top1: float
    kl: float
    meets_floor: bool
    kept: bool = False
    score: float | None = None


@dataclass(frozen=True)
class Task:
    """The score on the probes that have accepted answers, and the speed, in the target's runtime."""

    metric: str
    score: float
    score_interval: tuple[float, float]
    samples: int
    source_score: float | None
    """None if the source did not see the same images, or generated with other settings."""
    first_token_ms: float | None
    tokens_per_second: float | None
    place: str
    """The runtime, the device and the machine."""

    def __str__(self) -> str:
        low, high = self.score_interval
        source = "" if self.source_score is None else f", where the source has {self.source_score:.2f}"
        speed = f"{Timing(self.first_token_ms, None, self.tokens_per_second)}" if self.first_token_ms else "not timed"
        return (
            f"score {self.score:.2f} (95% interval {low:.2f} to {high:.2f}) by `{self.metric}` on "
            f"{counted(self.samples, 'sample')}{source}; {speed}, in {self.place}"
        )


@dataclass(frozen=True)
class Floors:
    min_top1: float | None = None
    max_kl: float | None = None
    min_score: float | None = None

    def __bool__(self) -> bool:
        return self.min_top1 is not None or self.max_kl is not None or self.min_score is not None

    def missed_by(self, quality: "Quality") -> list[str]:
        missed = []
        if self.min_top1 is not None and quality.top1 < self.min_top1:
            missed.append(f"top-1 agreement is {quality.top1:.3f}, below min_top1 {self.min_top1:g}")
        if self.max_kl is not None and quality.kl > self.max_kl:
            missed.append(f"mean KL divergence is {quality.kl:.3g}, above max_kl {self.max_kl:g}")
        if quality.task and self.min_score is not None and quality.task.score < self.min_score:
            missed.append(f"the task score is {quality.task.score:.3f}, below min_score {self.min_score:g}")
        return missed


def _mean(pairs: list[tuple[float, int]]) -> float:
    return sum(value * weight for value, weight in pairs) / sum(weight for _, weight in pairs)


@dataclass(frozen=True)
class Quality:
    reference: str
    """What stood for the source."""
    probes: tuple[ProbeResult, ...]
    built_in: bool
    floors: Floors = Floors()
    left_out: tuple[str, ...] = ()
    swaps: tuple[Swap, ...] = ()
    trials: tuple[Trial, ...] = ()
    lower_resolution: str | None = None
    """Says so if images were compared in a smaller size than the model ships with."""
    task: Task | None = None
    paths: tuple[PathResult, ...] = ()
    """The target's runtime with its own arithmetic and the shipped image settings, against the same reference."""

    @property
    def is_against_source(self) -> bool:
        """False if an export stood for it, which shares every fault of the exporter."""
        return self.reference.startswith(IN_TRANSFORMERS)

    @property
    def tokens(self) -> int:
        return sum(probe.tokens for probe in self.probes)

    @property
    def top1(self) -> float:
        return sum(probe.agreed for probe in self.probes) / self.tokens

    @property
    def kl(self) -> float:
        return _mean([(probe.kl, probe.tokens) for probe in self.probes])

    @property
    def image_similarity(self) -> float | None:
        known = [(probe.image_similarity, 1) for probe in self.probes if probe.image_similarity is not None]
        return _mean(known) if known else None

    @property
    def kl_with_and_without_image(self) -> tuple[float, float] | None:
        tried = [probe for probe in self.probes if probe.kl_without_image is not None]
        if not tried:
            return None
        return _mean([(p.kl, p.tokens) for p in tried]), _mean([(p.kl_without_image or 0, p.tokens) for p in tried])

    @property
    def ignores_image(self) -> bool:
        """The image brings it hardly closer to the source than a blank one does, or its embeddings are unrelated."""
        seeing, blind = self.kl_with_and_without_image or (0, 0)
        unrelated = self.image_similarity is not None and self.image_similarity < _LEAST_SIMILARITY
        return unrelated or (seeing > _HARMLESS_KL and seeing > (1 - _LEAST_IMAGE_USE) * blind)

    @property
    def has_large_loss(self) -> bool:
        return self.top1 < LARGE_LOSS_TOP1 or self.kl > LARGE_LOSS_KL

    @property
    def falls_short(self) -> bool:
        return self.ignores_image or (bool(self.floors.missed_by(self)) if self.floors else self.has_large_loss)

    @property
    def culprit(self) -> Swap | None:
        best = min(self.swaps, key=lambda swap: swap.kl, default=None)
        return best if best and best.kl <= (1 - _CULPRIT_SHARE) * self.kl else None

    def figures(self) -> dict[str, object]:
        """With their sample size, and without the probes' text, which may be private."""
        measures = {"top1": self.top1, "kl": self.kl, "image_similarity": self.image_similarity}
        return {
            **{name: None if value is None else round(value, 4) for name, value in measures.items()},
            "tokens": self.tokens,
            "samples": len(self.probes),
            "built_in": self.built_in,
            "reference": self.reference,
            "paths": [asdict(path) for path in self.paths],
            **({"score": round(self.task.score, 4), "task": asdict(self.task)} if self.task else {}),
            **({"lower_resolution": self.lower_resolution} if self.lower_resolution else {}),
        }

    def __str__(self) -> str:
        similarity = "" if self.image_similarity is None else f", image embeddings {self.image_similarity:.3f} alike"
        probes = counted(len(self.probes), "built-in probe" if self.built_in else "probe")
        return (
            f"top-1 agreement {self.top1:.3f}, mean KL {self.kl:.4f}{similarity}; "
            f"{counted(self.tokens, 'token')} of {probes}, against {self.reference}"
        )


_WORST_SHOWN = 8


def worst_probes(quality: Quality) -> list[int]:
    """Those with another answer come first, since a short answer can have a large KL and still be the same."""
    ranks = [(probe.answer == probe.source_answer, -probe.kl) for probe in quality.probes]
    return sorted(range(len(ranks)), key=ranks.__getitem__)[:_WORST_SHOWN]


Thumbnails = dict[int, list[str]]
"""JPEGs in base64, by the index of their probe."""


@dataclass(frozen=True)
class HeldOut:
    """Mean KL divergence from the source, on calibration samples that the fit did not see."""

    kl: float
    plain_kl: float
    samples: int
    tokens: int

    def __str__(self) -> str:
        sample = f"{counted(self.tokens, 'token')} of {counted(self.samples, 'held-out sample')}"
        figures = f"mean KL is {self.kl:.3g} against {self.plain_kl:.3g}, on {sample}"
        if self.kl < self.plain_kl:
            return f"Layerwise rounding loses less than plain rounding: {figures}."
        fix = "Give more calibration.samples, or set layerwise to false."
        return f"Layerwise rounding is WORSE than plain rounding: {figures}. {fix}"
