"""Has the executors do the work on files that Spark itself cannot, so that no row comes to this process."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from pyspark.errors import PySparkException
from pyspark.sql.connect.session import SparkSession

from millpond.diagnostics import Diagnostic, Source
from millpond.engines.spark import connection, task_payloads

T = TypeVar("T")
R = TypeVar("R")


class Tasks:
    """Runs Python functions on Spark's executors."""

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._is_possible = True
        self._obstacles: set[str] = set()

    def spread(self, work: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
        """What the executors cannot do is done here, with a warning."""
        kept: list[Source] = []
        batches = self._run(task_payloads.pack((work, items), kept), len(items)) if self._is_possible else []
        results = []
        for first, last, payload in batches:
            result, error, obstacle = task_payloads.unpack(payload, kept)
            if error:
                raise error
            if obstacle:
                result = work(items[first : last + 1])  # If it fails here too, this is the error to show.
                self._warn(obstacle)
            results.append(result)
        return results or [work(items)]

    def _run(self, payload: bytes, count: int) -> list[tuple[int, int, bytes]]:
        task = partial(task_payloads.perform, task_payloads.VERSION, payload)
        numbers = self._spark.range(count, numPartitions=1 if count == 1 else None)
        try:
            outcomes = numbers.mapInArrow(task, "first long, last long, outcome binary").collect()
        except PySparkException as error:
            if connection.is_lost(error) or error.getCondition() == "OPERATION_CANCELED":
                raise
            self._is_possible = False
            self._warn(connection.first_sentence(error))
            return []
        return sorted((first, last, bytes(outcome)) for first, last, outcome in outcomes)

    def _warn(self, obstacle: str) -> None:
        if obstacle not in self._obstacles:
            self._obstacles.add(obstacle)
            message = f"files pass through this machine, as Spark's executors cannot work on them: {obstacle}"
            hint = f"give them Millpond {task_payloads.VERSION} with the same extras, Python and access to storage"
            logging.getLogger(__name__).warning("%s", Diagnostic(message, None, hint, "warning"))
