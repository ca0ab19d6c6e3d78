"""Where each output of an action stands, by the marks in it and by the ledger."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from millpond.actions.base import Runnable, Step
from millpond.run.flow import Flow, owed, within
from millpond.run.ledger import WHOLE, Ledger, Stamps, key_of
from millpond.stores.files.base import FileContents
from millpond.stores.selection import PartitionValues
from millpond.stores.store import Contents, Mark
from millpond.stores.tables.delta.log import identity
from millpond.stores.tables.delta.snapshot import DeltaSnapshot

_RUNS_REMEMBERED = 50
"""For a retry that comes after other runs of the action."""


class Standing(NamedTuple):
    """Outputs that stand alike are staged together. Only a crash between two of them, or a new one, parts them."""

    cursor: Any
    is_tidy: bool
    owed: Mapping[str, Collection[str]]
    """By input, the keys of the writes that they have not taken in."""


class Books:
    """One action's entries in the ledger, for a caller that holds its locks."""

    def __init__(
        self, flow: Flow, ledger: Ledger, action: Runnable, targets: Mapping[str, Contents], *, rebuilds: bool
    ) -> None:
        self._flow, self._lake, self._ledger, self._action, self._targets = flow, flow.lake, ledger, action, targets
        self._finds_work = bool(action.mode and action.mode.finds_work)
        self._definition = _digest(repr(action))
        self._progress = progress = ledger.progress(action.id)
        self.stamps = self._stamps()
        needs_marks = (self._finds_work or progress.pending) and not rebuilds
        self._marks = {id_: self._mark(id_) for id_ in targets if needs_marks}
        if pending := progress.pending:
            for id_, seen in pending["seen"].items():
                if (mark := self._marks.get(id_)) and mark.run == pending["run"]:
                    self.note_published(pending["run"], id_, seen)
            progress.pending = None
        elif not progress.seen and self.stamps and action.appends_any(self._lake) and self.outputs_exist:
            self._start_from_here()

    @property
    def outputs_exist(self) -> bool:
        return all(self._targets[id_].exists for id_ in self._action.declared_outputs)

    @property
    def is_as_defined(self) -> bool:
        """Whether the action had these settings when it last succeeded."""
        return self._progress.definition == self._definition

    def _stamps(self) -> dict[str, Stamps]:
        lake, action = self._lake, self._action
        stamps = {id_: self._ledger.writes(id_).stamps for id_ in action.inputs if id_ in lake.pipeline.writers}
        if stamps and not self._finds_work and not action.appends_any(lake):
            # Being skipped must not hide a change that somebody else has made to another input.
            outside = (id_ for id_ in action.inputs if id_ not in stamps and lake.store(id_).location(lake))
            stamps |= {id_: {WHOLE: _look_of(lake.open(id_))} for id_ in list(outside)}
        return stamps

    def _mark(self, id_: str) -> Mark | None:
        """An action that was renamed takes over the cursor of its old name."""
        if (mark := self._targets[id_].mark(self._action.id)) or not self._finds_work:
            return mark
        gone = [one for one in self._ledger.writes(id_).actions if one not in self._lake.pipeline.actions]
        earlier, inputs = filter(None, map(self._targets[id_].mark, reversed(gone))), set(self._action.inputs)
        return next((one for one in earlier if {key.partition("/")[2] for key in one.cursor or ()} & inputs), None)

    def _start_from_here(self) -> None:
        """Rows that were appended under another name, or with another state folder, must not be appended again."""
        seen = {}
        for id_, stamps in self.stamps.items():
            now = {key_of(values) for write in self._flow.written(id_) for values in write.partition_values or [{}]}
            seen[id_] = {key: stamp for key, stamp in stamps.items() if key not in now}
        self._progress.seen = dict.fromkeys(self._targets, seen)
        self._ledger.save(self._action.id, self._progress)

    def standings(self, token: str) -> list[tuple[Standing, list[str]]]:
        """Leaves out what an earlier attempt of this run has published, unless a cursor sees to that."""
        action, progress = self._action, self._progress
        done = () if self._finds_work else progress.published.get(token, ())
        marks = self._marks if self._finds_work else {}
        groups: list[tuple[Standing, list[str]]] = []
        for id_ in (id_ for id_ in action.outputs if id_ not in done):
            is_new_quarantine = id_ in action.quarantine_ids and not (marks.get(id_) or id_ in progress.seen)
            like = action.main_output(self._lake) if is_new_quarantine else id_
            mark, seen = marks.get(like), progress.seen.get(like, {})
            keys = {input_: owed(stamps, seen.get(input_, {})) for input_, stamps in self.stamps.items()}
            standing = Standing(mark and mark.cursor, bool(mark and mark.run in progress.tidy), keys)
            if group := next((outputs for other, outputs in groups if other == standing), None):
                group.append(id_)
            else:
                groups.append((standing, [id_]))
        return groups

    def seen_after(self, output: str, step: Step) -> dict[str, Stamps]:
        """The writes to its inputs that an output has taken in, once this step is published."""
        if not self._flow.asked:
            return self.stamps
        before = self._progress.seen.get(output, {})
        return {
            id_: before.get(id_, {}) | within(stamps, step.selection(id_).partitions)
            for id_, stamps in self.stamps.items()
        }

    def note_write(self, output: str, values: Sequence[PartitionValues]) -> None:
        writes = self._ledger.writes(output)
        writes.note(values)
        if self._finds_work and self._action.id not in writes.actions:
            writes.actions.append(self._action.id)
        self._ledger.save(output, writes)

    def note_pending(self, token: str, seen: Mapping[str, Mapping[str, Stamps]]) -> None:
        """Whoever comes next tells from the marks which of these outputs were published."""
        progress = self._progress
        progress.pending, progress.tidy = {"run": token, "seen": seen}, [one for one in progress.tidy if one != token]
        self._ledger.save(self._action.id, progress)

    def note_published(self, token: str, output: str, seen: dict[str, Stamps]) -> None:
        progress = self._progress
        progress.seen[output] = seen
        progress.published[token] = sorted({*progress.published.get(token, ()), output})
        progress.published = dict(list(progress.published.items())[-_RUNS_REMEMBERED:])

    def note_finished(self, token: str) -> None:
        progress = self._progress
        progress.pending, progress.definition = None, self._definition
        progress.tidy = [token, *(mark.run for mark in self._marks.values() if mark)]
        self._ledger.save(self._action.id, progress)


def _look_of(contents: Contents) -> str:
    if isinstance(contents, DeltaSnapshot):
        return f"{identity(contents.log)}/{contents.log.version}"
    return _digest(repr([file[:3] for file in contents.files])) if isinstance(contents, FileContents) else ""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
