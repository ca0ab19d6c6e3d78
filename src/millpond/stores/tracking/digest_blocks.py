"""Many short digests in a cursor, in numbered blocks.

A block stays as it is while its rows do, so that a store which keeps marks as patches writes only what has changed.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Flags = NDArray[np.bool_]

DIGEST_BYTES = 6
DIGEST_LETTERS = 8
"""The length of a digest in base 64."""
_BLOCK_LETTERS = 1024 * DIGEST_LETTERS


def with_digests(blocks: Mapping[str, str], digests: str) -> dict[str, str]:
    """The blocks, and further ones for these digests."""
    first = max(map(int, blocks), default=-1) + 1
    starts = enumerate(range(0, len(digests), _BLOCK_LETTERS), first)
    return {**blocks, **{str(number): digests[start : start + _BLOCK_LETTERS] for number, start in starts}}


def next_blocks(blocks: Mapping[str, str], digests: str, letters: int = DIGEST_LETTERS) -> dict[str, str]:
    """Blocks that hold just these digests, each as often as it is given, and differ little from the earlier ones."""
    old = "".join(blocks.values())
    stays = ~surplus(old, digests, letters)
    kept = {}
    start = 0
    for name, block in blocks.items():
        end = start + len(block) // letters
        kept[name] = chosen(block, stays[start:end])
        start = end
    added = with_digests(kept, chosen(digests, surplus(digests, old, letters)))
    return {name: block for name, block in added.items() if block}


def chosen(digests: str, flags: Flags) -> str:
    """The digests whose flag is set."""
    return as_array(digests, len(digests) // len(flags))[flags].tobytes().decode() if digests else ""


def surplus(digests: str, others: str, letters: int = DIGEST_LETTERS) -> Flags:
    """For each digest, whether it is the nth copy of one that `others` has fewer than n times."""
    import numpy as np

    values = as_array(digests, letters)
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    known = np.sort(as_array(others, letters))
    earlier_copies = np.arange(len(values)) - np.searchsorted(ordered, ordered)
    known_copies = np.searchsorted(known, ordered, "right") - np.searchsorted(known, ordered)
    flags = np.empty(len(values), np.bool_)
    flags[order] = earlier_copies >= known_copies
    return flags


def as_array(digests: str, letters: int = DIGEST_LETTERS) -> NDArray[Any]:
    """One item for each digest, which sorts faster as a number."""
    import numpy as np

    return np.frombuffer(digests.encode(), np.uint64 if letters == DIGEST_LETTERS else f"S{letters}")
