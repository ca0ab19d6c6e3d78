"""Says which rows of a Parquet file are to be read, by their position in it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyroaring import BitMap64

ROW_POSITION = "_mp_row"
"""The last column of a frame from `Engine.read_masked`: the index of each row in its file."""


@dataclass(frozen=True)
class RowMask:
    """The rows of a file to leave out or, with `keeps`, the only ones to read."""

    positions: BitMap64
    keeps: bool = False

    @cached_property
    def bits(self) -> bytes:
        """A bit for each row, set if it is read. The last bit stands for all further rows."""
        listed, other = b"10" if self.keeps else b"01"
        size = (self.positions.max() + 1 if self.positions else 0) // 8 + 1
        digits = bytearray([other]) * (8 * size)
        for position in self.positions.to_array():  # Importing NumPy takes as long as two million of these.
            digits[position] = listed
        return int(digits, 2).to_bytes(size)
