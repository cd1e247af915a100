"""How the answers on one path of a runtime compare with those that were expected."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile

from vlmconvert.core.wording import counted
from vlmconvert.kinds import Runtime
from vlmconvert.runtime.sessions import Answer

_PATHS = {"paged": " with paged attention", "sdpa": " without paged attention", "npu": " in the NPU's pipeline"}


@dataclass(frozen=True)
class PromptResult:
    name: str
    equal_tokens: int
    """Up to the first that differs."""
    tokens: int
    prompt_tokens: int
    expected_prompt_tokens: int

    @property
    def is_equal(self) -> bool:
        return self.equal_tokens == self.tokens and self.prompt_tokens == self.expected_prompt_tokens


@dataclass(frozen=True)
class PathResult:
    runtime: str
    path: str
    """`paged`, `sdpa`, `npu`, or `default` where the runtime has one path or chooses it."""
    equal_tokens: int
    tokens: int
    equal_answers: int
    prompts: tuple[PromptResult, ...]

    def __str__(self) -> str:
        answers = f"{self.equal_answers} of {counted(len(self.prompts), 'answer')}"
        tokens = f"{self.equal_tokens} of {counted(self.tokens, 'token')}"
        return f"{tokens} and {answers} in {path_title(self.runtime, self.path)}"


@dataclass(frozen=True)
class Proof:
    """The uncompressed graphs in GenAI against the source in transformers."""

    answers: PathResult
    layers: int
    """Of the language model. Both sides of a large one are cut to its first layers."""
    all_layers: int

    def __str__(self) -> str:
        part = f" in its first {self.layers} of {self.all_layers} layers" if self.layers < self.all_layers else ""
        return f"gave the tokens of transformers{part} before it was compressed"


def path_title(runtime: str, path: str) -> str:
    if runtime == Runtime.OPTIMUM:
        return "optimum-intel"
    served = ", asked as OVMS asks it" if runtime == Runtime.OVMS else ""
    return f"GenAI{_PATHS.get(path, '')}{served}"


def compare_answers(
    answers: Mapping[str, Answer], expected: Mapping[str, Answer], tie: float = 0
) -> list[PromptResult]:
    """Where two answers part at tokens that are less than `tie` nats apart, they are not compared any further."""
    results = []
    for name in (name for name in answers if name in expected):
        ours, theirs = answers[name], expected[name]
        equal = len(list(takewhile(bool, map(operator.eq, ours.tokens, theirs.tokens))))
        have_parted = equal < min(len(ours.tokens), len(theirs.rivals))
        is_tie = have_parted and theirs.rivals[equal].get(ours.tokens[equal], tie) < tie
        tokens = equal if is_tie else len(theirs.tokens)
        results.append(PromptResult(name, equal, tokens, ours.prompt_tokens, theirs.prompt_tokens))
    return results


def path_result(runtime: str, path: str, results: Iterable[PromptResult]) -> PathResult:
    prompts = tuple(results)
    return PathResult(
        runtime=runtime,
        path=path,
        equal_tokens=sum(prompt.equal_tokens for prompt in prompts),
        tokens=sum(prompt.tokens for prompt in prompts),
        equal_answers=sum(prompt.is_equal for prompt in prompts),
        prompts=prompts,
    )


def difference(prompt: PromptResult) -> str:
    if prompt.prompt_tokens != prompt.expected_prompt_tokens:
        lengths = f"{prompt.prompt_tokens:,} tokens, where the source's has {prompt.expected_prompt_tokens:,}"
        return f"with {prompt.name} the prompt has {lengths}"
    return f"with {prompt.name} {prompt.equal_tokens} of {prompt.tokens} tokens are equal"
