"""Answers Spark SQL over a project's data objects."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from millpond.diagnostics import Origin, ProjectError, Source, Text
from millpond.engines import Engine, Frame
from millpond.engines.choice import EngineChoice
from millpond.run.options import reference_time
from millpond.run.workspace import Workspace
from millpond.stores.lake import Views, view_name


@contextmanager
def planned_query(workspace: Workspace, query: str, choice: EngineChoice) -> Iterator[tuple[Engine, Frame]]:
    """Yields the engine and the planned query, whose rows can be read for the length of a `with` block."""
    ids = workspace.pipeline.data_objects
    with workspace.lake(reference_time(None), choice, for_checking=choice.name == "duckdb") as lake:
        try:
            frame = lake.engine.sql(Text.of(Source("query", query)), Views(lake, ids))
        except ProjectError as error:
            found = error.diagnostics[0]
            if found.file == "query" and found.origin and (id_ := _word_at(found.origin)) in ids and "-" in id_:
                raise ProjectError(found.message, found.origin, f"in SQL, it is {view_name(id_)}") from None
            raise
        yield lake.engine, frame


def _word_at(origin: Origin) -> str:
    words = re.finditer(r"[\w-]+", origin.source.text)
    return next((word[0] for word in words if word.end() > origin.offset), "")
