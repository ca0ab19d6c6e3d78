"""Millpond's own work on files, packed for an executor, and its outcome packed for the way back."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark import cloudpickle

from millpond.diagnostics import DataError, MillpondError, MissingExtraError, ProjectError, Source

VERSION = version("millpond")


class TaskResult(NamedTuple):
    """What an executor sends back: the result of its work, or why there is none."""

    result: Any = None
    error: MillpondError | None = None
    """What is wrong with the data, which would be wrong on any machine."""
    obstacle: str | None = None
    """Why the executor could not do the work."""


class _KeptSource(Source):
    """Stands for a project file. Its text may hold passwords, so only its number travels."""

    def __init__(self, number: int) -> None:
        super().__init__("", "")
        self.number = number


def pack(content: object, kept: list[Source]) -> bytes:
    def persistent_id(_: object, value: object) -> int | None:
        if not isinstance(value, Source):
            return None
        if isinstance(value, _KeptSource):
            return value.number
        if value not in kept:
            kept.append(value)
        return kept.index(value)

    packer = type("Packer", (cloudpickle.Pickler,), {"persistent_id": persistent_id})
    packer(buffer := io.BytesIO()).dump(content)
    return buffer.getvalue()


def unpack(payload: bytes, kept: list[Source] | None) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, number: int) -> Source:
            return _KeptSource(number) if kept is None else kept[number]

    return Unpacker(io.BytesIO(payload)).load()


def perform(wanted: str, payload: bytes, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """One task. Its rows are the numbers of its items."""
    if wanted != VERSION:
        raise RuntimeError(f"they have Millpond {VERSION}, not {wanted}")
    if numbers := [number for batch in batches for number in batch.column(0).to_pylist()]:
        work, items = unpack(payload, None)
        try:
            outcome = TaskResult(work([items[number] for number in numbers]))
        except Exception as error:
            if isinstance(error, DataError | ProjectError) and not isinstance(error, MissingExtraError):
                outcome = TaskResult(error=error)
            else:
                cause = error.diagnostics[0].message if isinstance(error, MillpondError) else str(error)
                outcome = TaskResult(obstacle=cause or type(error).__name__)
        yield pa.record_batch({"first": [numbers[0]], "last": [numbers[-1]], "outcome": [pack(outcome, [])]})
