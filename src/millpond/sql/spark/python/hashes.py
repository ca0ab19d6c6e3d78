"""Spark's Murmur3 and XXH64 over whole Arrow columns. A number is hashed as its little-endian bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

_Array = np.ndarray[Any, Any]
_P1, _P2, _P3, _P4, _P5 = np.array(
    [0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5], np.uint64
)


class _Bytes:
    """The values of a column, read side by side."""

    def __init__(self, column: pa.Array) -> None:
        if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
            _, offsets, data = column.cast(pa.large_binary()).fill_null(b"").buffers()
            edges = np.frombuffer(offsets, np.int64)[: len(column) + 1]
            self.data = np.frombuffer(data or b"", np.uint8)
        else:
            numbers = column.fill_null(0).to_numpy()
            if numbers.dtype.kind == "f":  # One NaN, and no negative zero.
                numbers = np.where(np.isnan(numbers), numbers.dtype.type("nan"), numbers + 0)
            self.data = numbers.view(np.uint8)
            edges = np.arange(len(column) + 1) * numbers.itemsize
        self.position = edges[:-1].copy()
        self.end = edges[1:]
        self.length = self.end - self.position

    def take(self, size: int, dtype: str) -> Iterator[tuple[_Array, _Array]]:
        """The rows that have `size` more bytes, with those bytes, until none has."""
        rows = np.arange(len(self.position))
        while len(rows := rows[self.end[rows] - self.position[rows] >= size]):
            yield rows, self.data[self.position[rows, None] + np.arange(size)].view(dtype)
            self.position[rows] += size


def _rotated(words: _Array, bits: int) -> _Array:
    result: _Array = words << bits | words >> (words.itemsize * 8 - bits)
    return result


def _murmur(values: _Bytes, seeds: _Array) -> _Array:
    state = seeds.astype(np.uint32)
    # Unlike the standard, Spark mixes each last byte in as a signed word of its own.
    for size, dtype in ((4, "<u4"), (1, "i1")):
        for rows, words in values.take(size, dtype):
            mixed = _rotated(words[:, 0].astype(np.uint32) * 0xCC9E2D51, 15) * 0x1B873593
            state[rows] = _rotated(state[rows] ^ mixed, 13) * 5 + 0xE6546B64
    state ^= values.length.astype(np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> shift) * factor
    return state.view(np.int32).astype(np.int64)


def _round(state: _Array | int, words: _Array) -> _Array:
    result: _Array = _rotated(state + words * _P2, 31) * _P1
    return result


def _xx(values: _Bytes, seeds: _Array) -> _Array:
    seeds = seeds.astype(np.uint64)
    lanes = np.stack([seeds + _P1 + _P2, seeds + _P2, seeds, seeds - _P1], axis=1)
    for rows, words in values.take(32, "<u8"):
        lanes[rows] = _round(lanes[rows], words)
    merged = np.sum([_rotated(lanes[:, lane], bits) for lane, bits in enumerate((1, 7, 12, 18))], axis=0)
    for lane in range(4):
        merged = (merged ^ _round(0, lanes[:, lane])) * _P1 + _P4
    state = np.where(values.length >= 32, merged, seeds + _P5) + values.length.astype(np.uint64)
    for rows, words in values.take(8, "<u8"):
        state[rows] = _rotated(state[rows] ^ _round(0, words[:, 0]), 27) * _P1 + _P4
    for rows, words in values.take(4, "<u4"):
        state[rows] = _rotated(state[rows] ^ words[:, 0] * _P1, 23) * _P2 + _P3
    for rows, words in values.take(1, "u1"):
        state[rows] = _rotated(state[rows] ^ words[:, 0] * _P5, 11) * _P1
    for shift, factor in ((33, _P2), (29, _P3), (32, 1)):
        state = (state ^ state >> shift) * factor
    return np.asarray(state).view(np.int64)


def _hash(algorithm: Callable[[_Bytes, _Array], _Array], column: pa.ChunkedArray, seed: pa.ChunkedArray) -> pa.Array:
    values = pa.concat_arrays(column.chunks)
    seeds = seed.to_numpy()
    return pa.array(np.where(values.is_valid(), algorithm(_Bytes(values), seeds), seeds))


def murmur(column: pa.ChunkedArray, seed: pa.ChunkedArray) -> pa.Array:
    return _hash(_murmur, column, seed)


def xx(column: pa.ChunkedArray, seed: pa.ChunkedArray) -> pa.Array:
    return _hash(_xx, column, seed)
