"""The digests of the rows that a cursor has seen, in numbered blocks.

A block stays as it is while its rows do, so that a store which keeps marks as patches writes only what has changed.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

DIGEST_LETTERS = 8
_BLOCK_LETTERS = 1024 * DIGEST_LETTERS


def next_blocks(blocks: Mapping[str, str], digests: str) -> dict[str, str]:
    """Blocks that hold just these digests, each as often as it is given, and differ little from the earlier ones."""
    old = _numbers("".join(blocks.values()))
    now = _numbers(digests)
    is_gone = _surplus(old, now)
    result = {}
    start = 0
    for name, block in blocks.items():
        span = slice(start, start + len(block) // DIGEST_LETTERS)
        if kept := old[span][~is_gone[span]].tobytes().decode():
            result[name] = kept
        start = span.stop
    new = now[_surplus(now, old)].tobytes().decode()
    first = max(map(int, blocks), default=-1) + 1
    for number, start in enumerate(range(0, len(new), _BLOCK_LETTERS), first):
        result[str(number)] = new[start : start + _BLOCK_LETTERS]
    return result


def _numbers(digests: str) -> NDArray[np.uint64]:
    return np.frombuffer(digests.encode(), np.uint64)


def _surplus(values: NDArray[np.uint64], others: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """For each value, whether it is the nth copy of one that `others` has fewer than n times."""
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    others = np.sort(others)
    earlier_copies = np.arange(len(values)) - np.searchsorted(ordered, ordered)
    other_copies = np.searchsorted(others, ordered, "right") - np.searchsorted(others, ordered)
    surplus = np.empty(len(values), np.bool_)
    surplus[order] = earlier_copies >= other_copies
    return surplus
