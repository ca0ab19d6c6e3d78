"""Rebuilding an output that adds to its stored rows: how it looks to its action, and what it must not lose."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from millpond.actions.base import Runnable
from millpond.diagnostics import Diagnostic
from millpond.diagnostics.wording import counted
from millpond.engines import Frame
from millpond.quality.showing import describe_keys
from millpond.quality.terms import repeated_keys
from millpond.run.plan.rebuilding import FORCE_HINT, reason_to_spare
from millpond.run.plan.work import StoppedError
from millpond.sql.types import Schema
from millpond.stores.change import Change, LooseFile, Replaces
from millpond.stores.rows.difference import unmatched
from millpond.stores.selection import EVERYTHING, Selection
from millpond.stores.store import Contents, Lake, Staged


class Emptied(Contents):
    """Looks as if it did not exist. What is staged on it takes the place of its rows, or of some, in one step."""

    def __init__(self, real: Contents, replaces: Replaces = "everything") -> None:
        super().__init__(real.store, real.lake)
        self._real = real
        self._replaces: Replaces = replaces

    @property
    def exists(self) -> bool:
        return False

    def read(self, selection: Selection = EVERYTHING) -> Frame | None:
        return None

    def accept(self, schema: Schema, *, replacing: bool) -> Schema:
        return self._real.accept(schema, replacing=self._replaces == "everything")

    def respelled(self, rows: Frame) -> Frame:
        return self._real.respelled(rows)

    def stage(self, change: Change) -> Staged:
        return self._real.stage(replace(change, replaces=self._replaces))

    def stage_files(self, files: Sequence[LooseFile], replaces: Replaces, *, overwrite: bool) -> Staged:
        return self._real.stage_files(files, self._replaces, overwrite=overwrite)

    def execute(self, statement: str) -> None:
        self._real.execute(statement)


def spared_actions(lake: Lake, selected: Collection[str]) -> Iterator[Diagnostic]:
    """A warning for each selected action that `--full-refresh` does not rebuild."""
    for action in lake.pipeline.in_order(selected):
        if isinstance(action, Runnable) and (reason := reason_to_spare(action)):
            message = f"'{action.id}' goes on from where it was, and is not rebuilt: {reason}"
            yield Diagnostic(message, action.origin, severity="warning")


def refuse_dropping(action: Runnable, contents: Contents, staged: Staged) -> None:
    """Raises if a rebuild lacks keys that are stored or, where there is no key, has fewer rows or files."""
    store = contents.store
    engine = contents.lake.engine
    after = staged.after()
    if staged.files is not None:
        lost = len(contents.listing() or ()) - len(after.listing() or ())
        what = "file"
    elif not store.can("read rows") or not (old := contents.read()):
        return
    else:
        new = after.read() or staged.written()
        key = store.primary_key
        what = "row"
        has_key = bool(key) and all(old.schema.find(name) == new.schema.find(name) for name in key)
        if has_key and not action.appends(store):
            lost = engine.count(unmatched(engine, old, new, key))
        else:
            lost = engine.count(old) - engine.count(new)
    if lost > 0:
        message = f"--full-refresh would drop {counted(lost, what)} of '{store.id}' whose input may be gone"
        raise StoppedError(message, action.origin, FORCE_HINT)


def refuse_doubled_keys(action: Runnable, contents: Contents, staged: Staged) -> None:
    """Raises if the rebuilt partitions of a table with a key bring one that a partition which stays has too."""
    store = contents.store
    engine = contents.lake.engine
    is_apart = set(map(str.lower, store.partition_columns)).issubset(map(str.lower, store.primary_key))
    if is_apart or not (rows := staged.after().read()):
        return
    if keys := describe_keys(engine, repeated_keys(engine, rows, store.primary_key)):
        message = f"a refresh of some partitions of '{store.id}' would give it a second row of these keys: {keys}"
        hint = "rebuild all of it, with --full-refresh and no partition values; add --force if some input is gone"
        raise StoppedError(message, action.origin, hint)
