"""The HyperLogLog++ estimate that Spark's `approx_count_distinct` makes from its registers."""

from __future__ import annotations

import json
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from math import log
from typing import Any

_NEIGHBOURS = 6
_ALPHAS = {4: 0.673, 5: 0.697, 6: 0.709}


@cache
def _measurements() -> dict[str, Any]:
    return dict(json.loads(files(__package__).joinpath("hyperloglog.json").read_text("utf-8")))


def distinct_estimate(observations: Sequence[int], precision: int) -> int:
    """Each observation is the number of a register times 64, plus a rank that it has seen."""
    size = 2**precision
    registers = dict(divmod(observation, 64) for observation in sorted(observations))
    empty = size - len(registers)
    alpha = _ALPHAS.get(precision, 0.7213 / (1 + 1.079 / size))
    estimate = alpha * size * size / (empty + sum(2.0**-rank for rank in registers.values()))
    measured = _measurements().get(str(precision))
    counted = size * log(size / empty) if empty else None
    if counted is not None and (estimate <= 2.5 * size or (measured and counted <= measured["threshold"])):
        estimate = counted
    elif measured and estimate < 5 * size:
        estimate -= _bias(estimate, measured["estimates"], measured["biases"])
    return int(estimate + 0.5)


def _bias(estimate: float, estimates: list[float], biases: list[float]) -> float:
    """The mean over the nearest measurements."""
    low = max(bisect_left(estimates, estimate) - _NEIGHBOURS + 1, 0)
    high = min(low + _NEIGHBOURS, len(estimates))
    while high < len(estimates) and abs(estimate - estimates[high]) < abs(estimate - estimates[low]):
        low += 1
        high += 1
    return sum(biases[low:high]) / (high - low)
