"""`millpond erase`, step by step.

1. Follow the rows downstream, and delete them from the last table to the first, which so keeps the keys to the end.
2. Tell the readers that keep rows of their own that nothing is new.
3. Compute the derived tables again, since a sum or a rank cannot be mended by deleting.
4. Delete the past of every table, and the sandboxes.

Each step can be repeated. A note keeps runs away from the tables between the first two.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from sqlglot import exp

from millpond import sql
from millpond.actions.base import Runnable
from millpond.diagnostics import MillpondError, ProjectError, RunError, Source, Text, suggest
from millpond.diagnostics.wording import counted
from millpond.engines import trees
from millpond.engines.choice import EngineChoice
from millpond.engines.locks import locked
from millpond.run.launch import launch
from millpond.run.locks import locking
from millpond.run.options import RunOptions, reference_time
from millpond.run.plan.kinds import kind_of, writers_of
from millpond.run.plan.planner import Planner
from millpond.run.plan.provenance import KEPT
from millpond.run.plan.writers import writers_marks
from millpond.run.recording import replace_file
from millpond.run.repair.erase import readers
from millpond.run.repair.erase.clues import columns_in
from millpond.run.repair.erase.deleting import can_erase, clear_past, delete
from millpond.run.repair.erase.trail import Sighting, Trail, made_from
from millpond.run.repair.erase.upstream import holders_upstream
from millpond.run.repair.erasure_note import ErasureNote
from millpond.run.results import Observer, RunFailedError
from millpond.run.sandbox.folders import sandboxes
from millpond.run.signals import StopSignal
from millpond.run.views.keeping import refresh_views
from millpond.run.workspace import Workspace
from millpond.stores.store import Lake
from millpond.stores.views import view_name


@dataclass(frozen=True)
class ErasureResult:
    """What an erasure has done, or would do."""

    deleted: dict[str, int] = field(default_factory=dict)
    """The number of rows that go from each data object in which they can be recognised."""
    recomputed: list[str] = field(default_factory=list)
    """Derived data objects that are brought up to date from their erased inputs."""
    sandboxes: list[str] = field(default_factory=list)
    """Those that are dropped."""
    remaining: dict[str, str] = field(default_factory=dict)
    """By id, why a data object still holds the rows, or may. The erasure is complete only if there is none."""


def erase(workspace: Workspace, name: str, where: str, options: RunOptions) -> ErasureResult:
    """Erases the rows that meet a condition. `options` are those of its run; with `preview`, it changes nothing."""
    ids = workspace.pipeline.data_objects
    if not (start := name if name in ids else next((id_ for id_ in ids if view_name(id_) == view_name(name)), None)):
        raise ProjectError(f"unknown data object '{name}'", hint=suggest(name, ids, listing="there are"))
    condition = sql.parse_expression(Text.of(Source("--where", where)))
    if not columns_in(condition) or condition.find(exp.Query):
        hint = "compare a column with values, as in \"email = 'ada@example.com'\""
        raise ProjectError("the condition of an erasure must read a column, and hold no query", hint=hint)
    with workspace.lake(reference_time(None), EngineChoice(), for_checking=options.preview) as lake:
        if not lake.store(start).can("read rows"):
            raise ProjectError(f"'{start}' is a {lake.store(start).type}, which gives no rows", ids[start].origin)
        erasure = _Erasure(workspace, lake, start, hashlib.sha256(where.strip().encode()).hexdigest())
        if options.preview:
            erasure.survey(condition)
        else:
            erasure.carry_out(condition, options)
    return erasure.result


class _Erasure:
    def __init__(self, workspace: Workspace, lake: Lake, start: str, digest: str) -> None:
        self._workspace = workspace
        self._lake = lake
        self._planner = Planner(workspace.state)
        self._ids = made_from(lake.pipeline, start)
        self._note = ErasureNote(start, digest, [], [], [])
        self._sightings: dict[str, Sighting] = {}
        self._actions: list[str] = []
        self.result = ErasureResult()

    def carry_out(self, condition: trees.Node, options: RunOptions) -> None:
        workspace = self._workspace
        path = ErasureNote.path(workspace.state, workspace.profile)
        with self._alone():
            with locking(workspace.state, self._ids, [], StopSignal()):
                self.survey(condition)
                replace_file(path, self._note.text())
                self._delete()
                replace_file(path, self._note._replace(changing=[], blocked=[]).text())
            self._recompute(options)
            with locking(workspace.state, self._ids, [], StopSignal()):
                self._clear_pasts()
            for sandbox in sandboxes(workspace.state):
                sandbox.drop()
            if stale := refresh_views(workspace):  # Such a file may hold copies of tables.
                self.result.remaining["the file of views"] = stale[0].message
            path.unlink()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Keeps out other erasures, and a server that takes mutations, which holds rows in its memory."""
        with ExitStack() as stack:
            for name, who in (("erasures", "another erasure"), ("serve", "a server that takes mutations")):
                (folder := self._workspace.state / name).mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(locked(folder, wait=False))
                except BlockingIOError:
                    raise RunError(f"{who} is running", hint="erase once it has stopped") from None
            yield

    def survey(self, condition: trees.Node) -> None:
        """Finds the rows, and fills in the result. Raises if the erasure cannot begin."""
        lake = self._lake
        earlier = ErasureNote.read(self._workspace.state, self._workspace.profile)
        if earlier and earlier[:2] != self._note[:2]:
            raise earlier.unfinished()
        earlier = earlier or self._note
        self._sightings = Trail(lake, self._note.start, condition).sightings
        followed = [id_ for id_, one in self._sightings.items() if id_ in earlier.followed or not one.blind_steps]
        self._actions = self._actions_to_run()
        for id_, sighting in self._sightings.items():
            self._sort(id_, sighting, is_followed=id_ in followed)
        self.result.remaining.update(holders_upstream(lake, self._sightings[self._note.start], self._ids))
        self.result.sandboxes.extend(one.name for one in sandboxes(self._workspace.state))
        changing = [id_ for id_, count in self.result.deleted.items() if count and id_ not in earlier.changing]
        for action, id_ in readers.behind(lake, self._planner, changing):
            message = f"'{action}' has yet to take in the last changes of '{id_}', which an erasure would hide from it"
            raise RunError(message, hint=f"first run: millpond run -f startFromDataObjectIds:{self._note.start}")
        changing = [*earlier.changing, *changing]
        self._note = self._note._replace(changing=changing, followed=followed, blocked=self._ids if changing else [])

    def _actions_to_run(self) -> list[str]:
        """The derived actions downstream, and those with a cursor in what these write, which need its past."""
        lake = self._lake
        erased = {id_ for id_, one in self._sightings.items() if can_erase(one.contents) and one.contents.exists}
        written: set[str] = set()
        found = []
        for action in lake.pipeline.in_order({one for id_ in erased for one in lake.pipeline.readers.get(id_, ())}):
            if not isinstance(action, Runnable) or not action.stages_outputs:
                continue
            reads_unerased = any(id_ in self._ids and id_ not in erased for id_ in action.inputs)
            kinds = {kind_of(lake, action, id_) for id_ in action.outputs}
            is_derived = kinds == {"derived"} and not erased.isdisjoint(action.declared_outputs)
            if not reads_unerased and (is_derived or (kinds == {"cursor"} and not written.isdisjoint(action.inputs))):
                found.append(action.id)
                written.update(action.outputs)
        return found

    def _sort(self, id_: str, sighting: Sighting, *, is_followed: bool) -> None:
        """Enters in the result what becomes of one data object."""
        contents = sighting.contents
        store = contents.store
        remaining = self.result.remaining
        if store.keeps_marks and not contents.exists:
            return
        if not can_erase(contents):
            if id_ == self._note.start and sighting.count:
                remaining[id_] = f"it has {counted(sighting.count)} of them, and Millpond does not change it"
            elif id_ != self._note.start:
                remaining[id_] = f"they may have been sent to this {store.type}, from which Millpond cannot take them"
            return
        if sighting.clues or is_followed:
            self.result.deleted[id_] = sighting.count
        writers = [one for one in writers_of(self._lake, id_) if not set(one.inputs).isdisjoint(self._ids)]
        is_derived = bool(writers) and all(kind_of(self._lake, one, id_) == "derived" for one in writers)
        if is_recomputed := is_derived and all(one.id in self._actions for one in writers):
            self.result.recomputed.append(id_)
        if not is_followed and (not is_recomputed or _keeps_partitions(sighting)):
            step = sighting.blind_steps[0]
            remaining[id_] = f"they cannot be followed through '{step}'; if it holds them, erase them there"
        elif named := sighting.clues.columns.intersection(map(str.lower, store.partition_columns)):
            remaining[id_] = f"it is partitioned by '{min(named)}', whose values stay in its log and in run records"

    def _delete(self) -> None:
        for id_, count in reversed(self.result.deleted.items()):
            if count:
                delete(self._sightings[id_].contents, self._sightings[id_].clues)
        for id_ in self._note.changing:
            readers.forget_emptied(self._lake, self._planner, id_)
        readers.pass_over(self._lake, self._planner, self._note.changing)

    def _recompute(self, options: RunOptions) -> None:
        if not self._actions:
            return
        feed = ",".join(f"ids:{re.escape(id_)}" for id_ in self._actions)
        try:
            launch(self._workspace, replace(options, feed=feed, name="erase"), Observer())
        except RunFailedError as error:
            for id_, done in error.result.actions.items():
                if done.state in ("failed", "cancelled"):
                    self._note_failure(id_, done.diagnostics[0].message if done.diagnostics else done.reason or "")
        except MillpondError as error:
            for id_ in self._actions:
                self._note_failure(id_, error.diagnostics[0].message)

    def _note_failure(self, action: str, cause: str) -> None:
        for id_ in self._lake.pipeline.actions[action].declared_outputs:
            self.result.remaining[id_] = f"it could not be computed again, so erase again once it can be: {cause}"

    def _clear_pasts(self) -> None:
        lake = self._lake
        remaining = self.result.remaining
        for id_ in dict.fromkeys([*self.result.deleted, *self.result.recomputed]):
            contents = lake.open(id_)
            clues = self._sightings[id_].clues
            if clues.values and (rows := contents.read()):
                back = lake.engine.count(rows) - lake.engine.count(clues.others(lake.engine, rows))
                if back:
                    remaining[id_] = f"a run has brought {counted(back)} of them back from another input"
            if not contents.can_purge:
                if problem := clear_past(contents):
                    remaining.setdefault(id_, problem)
            elif waiting := readers.release_past(lake, self._planner, id_):
                remaining[id_] = f"'{waiting[0]}' still needs its old versions; run that, and erase again"
            else:
                contents.reopened().purge()


def _keeps_partitions(sighting: Sighting) -> bool:
    """Whether a derived output has rows whose input is gone, which no run computes again."""
    provenances = [mark.provenance for mark in writers_marks(sighting.contents.marks()) if mark.provenance]
    is_frozen = any(counts["frozen"] for one in provenances for counts in one.get("row_counts", {}).values())
    return is_frozen or any(KEPT in one.get("partitions", {}).values() for one in provenances)
