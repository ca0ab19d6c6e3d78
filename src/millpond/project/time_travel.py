"""`VERSION AS OF`, `TIMESTAMP AS OF` and `DESCRIBE HISTORY`: the past of a table, in a query."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sqlglot import exp

from millpond.diagnostics import Origin, ProjectError, RunError
from millpond.engines import Frame, trees
from millpond.run.records import RunRecord, read_run, run_ids
from millpond.sql.places import origin_of
from millpond.sql.types import INTEGERS, STRING, TIMESTAMP
from millpond.stores.store import Contents, Lake
from millpond.stores.tables.past import Past, PastVersion
from millpond.stores.tracking.restoring import PastIsGoneError
from millpond.stores.views import Views


class HistoryRow(NamedTuple):
    """One version of a table, with the run that made it if that has a record."""

    version: int
    timestamp: datetime
    operation: str | None
    run: int | None = None
    action: str | None = None
    reference_time: datetime | None = None
    metrics: str | None = None


class _Maker(NamedTuple):
    """The run and the action that have made a version."""

    record: RunRecord
    action: str | None
    before: int
    """The version that the write started from."""


def with_past_tables(lake: Lake, views: Views, query: exp.Query) -> tuple[exp.Query, Mapping[str, Frame]]:
    """A copy of the query in which each earlier version of a table has a name of its own, and the rows of each."""
    query = query.copy()
    frames = {}
    own_names = {cte.alias.lower() for cte in query.find_all(exp.CTE)}
    for table in [table for table in query.find_all(exp.Table) if table.args.get("version")]:
        name = ".".join(part.name for part in table.parts)
        if name.lower() in own_names:
            raise ProjectError(f"'{name}' is defined in this query, and so has no earlier versions", origin_of(table))
        frame = _rows_as_of(lake, views.id_of(name, origin_of(table)), table.args["version"])
        frames[frame.name] = frame
        if not table.alias:
            table.set("alias", exp.TableAlias(this=table.this.copy()))
        for part in ("version", "db", "catalog"):
            table.set(part, None)
        table.this.set("this", frame.name)
    return query, frames


def _rows_as_of(lake: Lake, id_: str, clause: exp.Version) -> Frame:
    origin = origin_of(clause)
    if clause.args.get("kind") != "AS OF":
        raise ProjectError("a table can be read only AS OF one version or time", origin)
    past = _past_of(lake, id_, origin)
    if clause.name.upper() == "VERSION":
        version = _by_number(past, id_, _number(lake, clause.expression, origin), origin)
    else:
        version = _by_time(lake, past, id_, clause.expression, origin)
    try:
        earlier = past.at(version.number)
    except PastIsGoneError as error:
        message = f"version {version.number} of '{id_}' can no longer be read: {error.diagnostics[0].message}"
        raise RunError(message, origin, "its retentionPeriod says how long replaced files stay") from error
    return earlier.read() or lake.engine.empty(earlier.columns())


def _number(lake: Lake, value: exp.Expression, origin: Origin | None) -> int:
    frame = lake.engine.sql(exp.select(value.copy()), {})
    [(number,)] = lake.engine.rows(frame)
    if frame.schema.fields[0].type not in (*INTEGERS, STRING) or not str(number).isdecimal():
        raise ProjectError("a version is a whole number from 0", origin, "for a time, write TIMESTAMP AS OF")
    return int(number)


def _by_number(past: Past[Contents], id_: str, number: int, origin: Origin | None) -> PastVersion:
    if version := next((one for one in past.versions() if one.number == number), None):
        return version
    raise ProjectError(f"'{id_}' has no version {number}", origin, "DESCRIBE HISTORY lists those that it has")


def _by_time(lake: Lake, past: Past[Contents], id_: str, value: exp.Expression, origin: Origin | None) -> PastVersion:
    engine = lake.engine
    [(time,)] = engine.rows(engine.sql(exp.select(trees.cast(value.copy(), TIMESTAMP)), {}))
    if time is None:
        raise ProjectError("this time is null", origin)
    hint = None
    for version in past.versions():
        if version.time <= time:
            return version
        hint = f"the earliest that it has is from {version.time.isoformat(' ', 'milliseconds')}"
    raise ProjectError(f"'{id_}' has no version from {time.astimezone(UTC)} or before", origin, hint)


def _past_of(lake: Lake, id_: str, origin: Origin | None) -> Past[Contents]:
    contents = lake.open(id_)
    lake.require(contents)
    if past := contents.past():
        return past
    message = f"'{id_}' is a {contents.store.type}, which keeps no earlier versions"
    raise ProjectError(message, origin, "Delta and Iceberg tables do")


def history(lake: Lake, id_: str, origin: Origin | None, state: Path, limit: int | None) -> Iterator[HistoryRow]:
    """The versions of a table, the newest first. `state` is the folder with the records of its runs."""
    runs = _Runs(state)
    made_by: _Maker | None = None
    for version in islice(_past_of(lake, id_, origin).versions(), limit):
        row = HistoryRow(version.number, version.time, version.operation)
        if version.run:
            record = runs.find(version.run)
            made_by = _write_of(record, id_, version.number) if record else None
        elif (
            made_by and version.number <= made_by.before
        ):  # A write may take several commits, with its mark in the last.
            made_by = None
        if made_by:
            record, action, _ = made_by
            counts = record.actions[action].metrics if version.run and action and action in record.actions else {}
            metrics = " ".join(f"{name}={count}" for name, count in counts.items()) or None
            row = row._replace(run=record.id, action=action, reference_time=record.reference_time, metrics=metrics)
        yield row


def _write_of(record: RunRecord, id_: str, number: int) -> _Maker:
    writes = [one for one in record.writes if one.get("output") == id_ and one.get("before", number) < number]
    if not writes:  # The data object had another id then.
        return _Maker(record, None, number - 1)
    return _Maker(record, writes[-1].get("by") or writes[-1]["action"], writes[-1]["before"])


class _Runs:
    """Finds runs by their tokens, and reads no older records than that takes."""

    def __init__(self, state: Path) -> None:
        self._unread = (read_run(state, id_) for id_ in run_ids(state))
        self._by_token: dict[str, RunRecord] = {}

    def find(self, token: str) -> RunRecord | None:
        if token not in self._by_token:
            for record in filter(None, self._unread):
                self._by_token[record.token] = record
                if record.token == token:
                    break
        return self._by_token.get(token)
