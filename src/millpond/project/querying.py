"""Answers Spark SQL over a project's data objects: queries, `SHOW TABLES` and `DESCRIBE`."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any

from sqlglot import exp

from millpond import sql
from millpond.diagnostics import Origin, ProjectError, Source, Text
from millpond.engines import Engine, Frame
from millpond.engines.choice import EngineChoice
from millpond.model.descriptions import DescriptionFiles
from millpond.run.options import reference_time
from millpond.run.workspace import Workspace
from millpond.sql.types import UNKNOWN, holds
from millpond.stores.store import Lake, Store
from millpond.stores.views import Views, view_name

_GAP = r"(?:\s|--[^\n]*|/\*.*?\*/)"
_NAME = r"(?P<name>(?:[\w-]+|`[^`]+`)(?:\.(?:[\w-]+|`[^`]+`))*)"
_DESCRIBE = "desc(?:ribe)?"
_COMMANDS = "SHOW TABLES [LIKE 'pattern'], DESCRIBE name, DESCRIBE query or DESCRIBE HISTORY name [LIMIT n]"
_HISTORY_COLUMNS = (
    "version bigint, timestamp timestamp, operation string, run bigint, action string, reference_time timestamp, "
    "metrics string"
)


def _statement(pattern: str) -> re.Pattern[str]:
    """A space in the pattern stands for any white space and comments."""
    spaced = pattern.replace(" ", f"{_GAP}++")
    return re.compile(rf"{_GAP}*+{spaced}(?:{_GAP}|;)*+", re.IGNORECASE | re.DOTALL)


_SHOW_TABLES = _statement(r"""show tables(?: (?:like )?(?P<quote>['"])(?P<pattern>.*?)(?P=quote))?""")
_DESCRIBE_HISTORY = _statement(rf"{_DESCRIBE} history {_NAME}(?: limit (?P<limit>\d{{1,18}}))?")
_DESCRIBE_TABLE = _statement(rf"{_DESCRIBE} (?:table )?(?:extended |formatted )?{_NAME}")
_DESCRIBE_QUERY = _statement(rf"{_DESCRIBE} (?:query )?(?P<query>(?:(?:select|with|values|from)\b|\().*)")
_OTHER_COMMAND = _statement(rf"(?P<verb>show|{_DESCRIBE})\b.*")


@contextmanager
def planned_query(workspace: Workspace, query: str, choice: EngineChoice) -> Iterator[tuple[Engine, Frame]]:
    """Yields the engine and the planned result, whose rows can be read for the length of a `with` block."""
    with workspace.lake(reference_time(None), choice, for_checking=choice.name == "duckdb") as lake:
        yield lake.engine, _result(workspace, lake, query)


def _result(workspace: Workspace, lake: Lake, query: str) -> Frame:
    views = Views(lake, lake.pipeline.data_objects)
    source = Source("query", query)

    def named(match: re.Match[str]) -> tuple[str, Origin]:
        origin = source.origin(match.start("name"))
        return views.id_of(match["name"].replace("`", ""), origin), origin

    if match := _SHOW_TABLES.fullmatch(query):
        return _tables(lake, match["pattern"] or "*")
    if match := _DESCRIBE_HISTORY.fullmatch(query):
        from millpond.project.time_travel import history

        # A sandbox numbers its runs anew, so they would be mistaken for real ones.
        state = workspace.sandbox.project_state if workspace.sandbox else workspace.state
        limit = int(match["limit"]) if match["limit"] else None
        return _frame_of(lake, _HISTORY_COLUMNS, history(lake, *named(match), state, limit))
    if match := _DESCRIBE_TABLE.fullmatch(query):
        return _columns(lake, views, named(match)[0])
    if match := _DESCRIBE_QUERY.fullmatch(query):
        schema = _planned(lake, views, Source("query", match["query"])).schema
        return _described(lake, [(name, str(type_), None) for name, type_ in schema])
    if match := _OTHER_COMMAND.fullmatch(query):
        origin = source.origin(match.start("verb"))
        raise ProjectError(f"this form of {match['verb'].upper()} is not supported", origin, f"write {_COMMANDS}")
    return _planned(lake, views, source)


def _planned(lake: Lake, views: Views, source: Source) -> Frame:
    text = Text.of(source)
    try:
        tree = sql.parse_query(text)
        if not (isinstance(tree, exp.Query) and tree.find(exp.Version)):
            return lake.engine.sql(text, views)
        from millpond.project.time_travel import with_past_tables

        tree, earlier = with_past_tables(lake, views, tree)
        return lake.engine.sql(tree, ChainMap(earlier, views))  # type: ignore[arg-type]  # Nothing is put into it.
    except ProjectError as error:
        found = error.diagnostics[0]
        word = _word_at(found.origin) if found.file == "query" and found.origin else ""
        if "-" in word and word in lake.pipeline.data_objects:
            raise ProjectError(found.message, found.origin, f"in SQL, it is {view_name(word)}") from None
        raise


def _word_at(origin: Origin) -> str:
    words = re.finditer(r"[\w-]+", origin.source.text)
    return next((word[0] for word in words if word.end() > origin.offset), "")


def _tables(lake: Lake, pattern: str) -> Frame:
    """As in Spark, `*` in the pattern stands for anything, and `|` parts alternatives. So does `%`, as in LIKE."""
    descriptions = DescriptionFiles(lake.root)
    alternatives = [one.strip().replace("%", "*") for one in pattern.lower().split("|")]
    rows = []
    for id_, store in lake.pipeline.data_objects.items():
        name = view_name(id_)
        if isinstance(store, Store) and store.can("read rows") and any(fnmatchcase(name, one) for one in alternatives):
            lines = descriptions.of_data_object(store).body.splitlines()
            summary = next((line for line in lines if line.strip() and not line.startswith("#")), None)
            rows.append((name, id_, store.type, summary))
    return _frame_of(lake, "name string, id string, type string, description string", sorted(rows))


def _columns(lake: Lake, views: Views, id_: str) -> Frame:
    contents = lake.open(id_)
    schema = contents.columns() if contents.exists and contents.store.can("read rows") else None
    if schema is None or holds(schema, UNKNOWN):  # Only reading it tells them, or tells what is wrong.
        schema = views[id_.lower()].schema
    comments = DescriptionFiles(lake.root).of_data_object(lake.store(id_)).columns
    return _described(lake, [(name, str(type_), comments.get(name.lower())) for name, type_ in schema])


def _described(lake: Lake, rows: Iterable[Sequence[Any]]) -> Frame:
    return _frame_of(lake, "col_name string, data_type string, comment string", rows)


def _frame_of(lake: Lake, columns: str, rows: Iterable[Sequence[Any]]) -> Frame:
    import pyarrow as pa

    from millpond.engines.arrow import arrow_schema

    schema = arrow_schema(sql.parse_schema(columns))
    records = [dict(zip(schema.names, row, strict=True)) for row in rows]
    return lake.engine.from_arrow(pa.Table.from_pylist(records, schema))
