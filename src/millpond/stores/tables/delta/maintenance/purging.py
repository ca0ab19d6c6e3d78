"""Removes from a Delta table's folder all that is left of deleted rows: old files, hidden rows and statistics.

The commits stay, less the bounds of the files that are gone, so that readers can still tell what has changed.
"""

from __future__ import annotations

import json
import re
import time
from collections import defaultdict
from collections.abc import Collection

from millpond.stores.tables.delta.format.checkpoints import removals, write_checkpoint
from millpond.stores.tables.delta.format.commits import LOG, Action, commit_actions, commit_name, commit_text, list_log
from millpond.stores.tables.delta.format.entries import NextCommit
from millpond.stores.tables.delta.format.log import Log, is_absolute, names_of
from millpond.stores.tables.delta.maintenance import upkeep
from millpond.stores.tables.delta.reader import DeltaReader
from millpond.stores.tables.delta.writes import pending

ERASURE = "erasure"
"""The note of the commit before which no version can be read."""
_CHANGE_DATA = "_change_data"
_SIDECARS = f"{LOG}/_sidecars"
_OF_A_TABLE = re.compile(r".*\.parquet|(.*/)?deletion_vector_[0-9a-f-]+\.bin")
_SUMMARY = re.compile(r"(\d{20})\.(?!json$).*")
"""A checkpoint, a checksum or a compacted part of the log. Each repeats the statistics of its time."""
_WRITER_SECONDS = 3600
"""A younger file that no commit names may belong to another tool's running write."""


def purge(table: DeltaReader) -> None:
    """Leaves only the rows of the newest version. After an interruption, a second call does the rest."""
    with_hidden_rows = defaultdict(list)
    for file in table.files:
        if file.deletion_vector:
            with_hidden_rows[tuple(file.partition.items()), file.is_retired].append(file)
    upkeep.compact(table, list(with_hidden_rows.values()))
    log = Log(table.store.id, table.folder)
    in_use = names_of(log.state.adds.values())
    past = _past_files(log)
    for version in list_log(log.folder).commits:
        _drop_bounds(log, version, in_use)
    # A version of its own has a checkpoint of our making, and overtakes any writer that was killed.
    Log(log.id, log.folder).commit(NextCommit(note=ERASURE))
    log = Log(log.id, log.folder)
    pending.sweep(log.folder, log.version)
    _delete(log, past)
    write_checkpoint(log)
    _delete_summaries(log)


def _past_files(log: Log) -> set[str]:
    folder = log.folder
    commits = list_log(folder).commits
    logged = [action for version in commits for _, action in commit_actions(folder, version, "add", "remove", "cdc")]
    names = names_of([*logged, *removals(log)])
    names |= {f"{_CHANGE_DATA}/{file.name}" for file in pending.listing(folder, _CHANGE_DATA)}
    cutoff = time.time_ns() - _WRITER_SECONDS * 10**9
    return names | {file.name for file in folder.files() if file.modified_ns < cutoff}


def _delete(log: Log, names: Collection[str]) -> None:
    in_use = {name.rpartition("/")[2] if is_absolute(name) else name for name in names_of(log.state.adds.values())}
    own = (name for name in names if not is_absolute(name) and ".." not in name.split("/"))
    log.folder.remove([name for name in own if _OF_A_TABLE.fullmatch(name) and in_use.isdisjoint(_encodings(name))])


def _encodings(name: str) -> tuple[str, ...]:
    """A whole path may lead into the table's own folder. Names that an engine made are unique without their folder."""
    return name, name.rpartition("/")[2]


def _drop_bounds(log: Log, version: int, in_use: set[str]) -> None:
    lines = [json.loads(line) for line in (commit_text(log.folder, version) or "").split("\n") if line.strip()]
    cleaned = [{kind: _cleaned(kind, action, in_use) for kind, action in line.items()} for line in lines]
    if cleaned != lines:
        text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in cleaned)
        log.folder.add_note(log.folder.staging(), commit_name(version), text)


def _cleaned(kind: str, action: Action, in_use: set[str]) -> Action:
    if kind == "commitInfo" and (parameters := action.get("operationParameters")):
        # Another tool notes the conditions of its deletes, updates and merges there.
        return {**action, "operationParameters": {k: v for k, v in parameters.items() if "predicate" not in k.lower()}}
    if kind in ("add", "remove") and action.get("stats") and not names_of([action]) <= in_use:
        count = json.loads(action["stats"]).get("numRecords")
        return {**action, "stats": json.dumps({} if count is None else {"numRecords": count})}
    return action


def _delete_summaries(log: Log) -> None:
    folder = log.folder
    matches = (_SUMMARY.fullmatch(entry.name) for entry in folder.entries(LOG) if not entry.is_folder)
    folder.remove([f"{LOG}/{match[0]}" for match in matches if match and int(match[1]) < log.version])
    folder.remove([f"{_SIDECARS}/{entry.name}" for entry in folder.entries(_SIDECARS)])
