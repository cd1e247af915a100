"""Arithmetic on sizes without a branch, so that one formula serves the plan, with ints, and the graph, with tensors."""

from typing import Any

Number = Any
"""An int, or a tensor of one."""
_SLACK = 2e-5
"""More than the error of 32 bits, so that a result which is a whole number stays one."""


def pick(test: Any, chosen: Number, otherwise: Number) -> Number:
    return otherwise + (chosen - otherwise) * test


def least(first: Number, second: Number) -> Number:
    return pick(first < second, first, second)


def most(first: Number, second: Number) -> Number:
    return pick(first > second, first, second)


def distance(first: Number, second: Number) -> Number:
    """The GPU plugin fails to build its kernel for `abs` after arithmetic on integers."""
    return most(first - second, second - first)


def divided_up(dividend: Number, divisor: Number) -> Number:
    return (dividend + divisor - 1) // divisor


def divided_to_even(dividend: Number, divisor: Number) -> Number:
    """As Python's `round` does."""
    nearest = (2 * dividend + divisor) // (2 * divisor)
    is_tie = (2 * dividend + divisor) % (2 * divisor) == 0
    return nearest - nearest % 2 * is_tie


def rounded_down(value: Any) -> Number:
    return _whole(value + _SLACK)


def rounded_up(value: Any) -> Number:
    return _whole(value + (1 - _SLACK))


def _whole(value: Any) -> Number:
    return int(value) if isinstance(value, float) else value.long()
