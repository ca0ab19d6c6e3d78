"""The fingerprint of an output's definition: all that decides its rows, and nothing else."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from millpond.actions.base import Runnable
from millpond.actions.rows.save_modes import SaveModeMergeOptions
from millpond.run.plan.definitions.data_objects import declared_columns, input_derivation, quarantining
from millpond.run.plan.definitions.derivation import (
    Derivation,
    OpenColumn,
    OutsideRead,
    StepNotes,
    Trait,
    derive,
    digest,
)
from millpond.run.plan.definitions.python_code import ProjectPython, PythonDigest
from millpond.run.plan.definitions.settings import Describer, Side
from millpond.run.plan.kinds import kind_of
from millpond.stores.store import Lake, Store

if TYPE_CHECKING:
    from millpond.sqrl.actions import Plan

_COLUMN_DIGITS = 6
_STATEMENTS = ("pre_write_sql", "post_write_sql")


class Edit(NamedTuple):
    """How a definition differs from an earlier one."""

    reason: str
    """In the words of a run, such as "its SQL changed"."""
    only_adds_columns: bool
    """Every stored column is computed as before, for the same rows, unless it is among `may_replace`."""
    is_of_format: bool
    """How the output's files are encoded has changed, such as their delimiter, compression or partitions."""
    may_replace: frozenset[str] = frozenset()
    """In lower case, the added columns that are not new if the output already stores one of that name."""


@dataclass(frozen=True)
class Fingerprint:
    """Digests of a definition. Two are equal if `digest` is; the other parts only tell what an edit has changed."""

    digest: str
    parts: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Its time `zone`, and digests of its `sql`, `python`, `files`, `format`, `columns`, and `core` without those."""
    inputs: Mapping[str, str] = field(default_factory=dict, compare=False)
    """By the digest of its place, the digest of how each input is read."""
    traits: frozenset[Trait] = field(default=frozenset(), compare=False)
    names: Mapping[str, str] = field(default_factory=dict, compare=False)
    """By digest, the id of each input and the name of each column that may replace another. It is not stored."""
    unwatched: tuple[OutsideRead, ...] = field(default=(), compare=False)
    """What its Python reads that may differ in each run. It is not stored."""

    @property
    def uses_python(self) -> bool:
        """Whether the action runs Python transformers, users' SQL functions or programs."""
        return "python" in self.traits

    @property
    def may_use_clock(self) -> bool:
        """Whether it may read the clock, the run's id or another fact of the run."""
        return "clock" in self.traits

    @property
    def uses_partition_values(self) -> bool:
        """Whether it reads the partition values of the run."""
        return "partition values" in self.traits

    def to_json(self) -> dict[str, Any]:
        """The form in which a mark stores it."""
        stored = {"digest": self.digest, **self.parts, "inputs": dict(self.inputs), "traits": sorted(self.traits)}
        return {key: value for key, value in stored.items() if value}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Fingerprint:
        """Reads what `to_json` gave."""
        parts = {key: value for key, value in stored.items() if key not in ("digest", "inputs", "traits")}
        return cls(stored["digest"], parts, stored.get("inputs", {}), frozenset(stored.get("traits", ())))

    def difference(self, earlier: Fingerprint) -> Edit | None:
        """What has changed since an earlier definition. None if nothing has."""
        if self == earlier:
            return None
        changed = {key for key in {*self.parts, *earlier.parts} if self.parts.get(key) != earlier.parts.get(key)}
        is_of_format = "format" in changed
        if "core" not in changed and (added := _added(self._columns(), earlier._columns())):
            may_replace = frozenset(self.names[column] for column in added if column in self.names)
            return Edit("it has new columns", True, is_of_format, may_replace)
        return Edit(self._reason(earlier, changed), False, is_of_format)

    def _columns(self) -> list[str]:
        digits = self.parts.get("columns", "")
        return [digits[start : start + _COLUMN_DIGITS] for start in range(0, len(digits), _COLUMN_DIGITS)]

    def _reason(self, earlier: Fingerprint, changed: set[str]) -> str:
        if "sql" in changed:
            return "its SQL changed"
        if "python" in changed:
            return "its Python changed"
        if "files" in changed:
            return "something that its Python reads changed"
        if "zone" in changed:
            return "the SQL time zone changed"
        if self.inputs.keys() != earlier.inputs.keys():
            return "it reads from another place"
        for place, settings in self.inputs.items():
            if settings != earlier.inputs[place] and place in self.names:
                return f"the settings of '{self.names[place]}' changed"
        return "its settings changed"


def _added(columns: list[str], earlier: list[str]) -> list[str]:
    """The new columns, if all earlier ones are still there in their order."""
    remaining = earlier[::-1]
    added = []
    for column in columns:
        if remaining and remaining[-1] == column:
            remaining.pop()
        else:
            added.append(column)
    return [] if remaining else added


class _Shared(NamedTuple):
    """What the fingerprints of one run have in common."""

    python: ProjectPython
    inputs: dict[str, Derivation]
    fingerprints: dict[tuple[str, str | None], tuple[Runnable, Fingerprint]]
    """By the ids of the action and of the output."""


_SHARED: WeakKeyDictionary[Lake, _Shared] = WeakKeyDictionary()


def fingerprint_of(lake: Lake, action: Runnable, output: str | None) -> Fingerprint:
    """The fingerprint of one output of an action, or with None of the action as a whole. No data is touched."""
    if lake not in _SHARED:
        _SHARED[lake] = _Shared(ProjectPython(lake.root), {}, {})
    shared = _SHARED[lake]
    known = shared.fingerprints.get((action.id, output))
    if known and known[0] is action:
        return known[1]
    fingerprint = _Definition(lake, action, shared).fingerprint(output)
    shared.fingerprints[action.id, output] = (action, fingerprint)
    return fingerprint


class _Definition:
    def __init__(self, lake: Lake, action: Runnable, shared: _Shared) -> None:
        self._lake = lake
        self._action = action
        self._shared = shared

    def fingerprint(self, output: str | None) -> Fingerprint:
        lake = self._lake
        action = self._action
        outputs = action.declared_outputs
        reads = self._results([output] if output in outputs else outputs)
        describer = self._describer()
        settings: list[object] = [describer.block(action), self._programs(describer)]
        if plan := _script_plan(action):
            settings += [describer.expression(f"{name}()") for name in plan.python_functions]
        zone = ""
        if action.needs_of_inputs == "read rows":
            options = lake.pipeline.options
            zone = "" if options.time_zone == "UTC" else options.time_zone
            settings.append([zone, options.ansi])
        columns: list[OpenColumn] = []
        encoding = ""
        for store in map(lake.store, [output] if output else outputs):
            writing = self._describer("writing")
            own_columns = declared_columns(lake, store)
            files = writing.block(store, without=("schema_", *_STATEMENTS))
            settings += [self._saving(store, describer), writing.block(store, without=("schema_",)), bool(own_columns)]
            encoding = digest(encoding, files, [column.digest for column in own_columns])
            columns += own_columns
            describer.notes.python += writing.notes.python
            describer.notes.traits |= writing.notes.traits
        rows = derive(reads, describer.notes, (settings, encoding), settings, columns)
        # Like a lookup, what its Python reads counts only for a derived output.
        if not rows.outside or not output or kind_of(lake, action, output) != "derived":
            return _fingerprint(rows, zone, encoding, "")
        from millpond.run.plan.definitions.python_reads import digest_of

        if watched := digest_of(rows.outside):
            rows = derive([rows], StepNotes(), watched, watched)
        unwatched = sorted(read for read in rows.outside if not read.is_watched)
        return replace(_fingerprint(rows, zone, encoding, watched), unwatched=tuple(unwatched))

    def _describer(self, side: Side | None = None) -> Describer:
        return Describer(self._lake.pipeline, self._shared.python, side)

    def _results(self, outputs: list[str]) -> list[Derivation]:
        """The rows that the action computes for these outputs."""
        action = self._action
        inputs = {id_: self._input(id_) for id_ in (*action.inputs, *action.recursive_inputs)}
        if transformers := action.optional_setting("transformers", tuple):
            from millpond.run.plan.definitions.transformers import TransformerChain

            return TransformerChain(self._lake, action, self._describer).results(transformers, inputs, outputs)
        if plan := _script_plan(action):
            from millpond.run.plan.definitions.scripts import script_derivation

            return [script_derivation(plan, inputs)]
        return sorted(inputs.values(), key=lambda rows: rows.exact)

    def _input(self, id_: str) -> Derivation:
        lake = self._lake
        action = self._action
        store = lake.store(id_)
        if id_ not in self._shared.inputs:
            self._shared.inputs[id_] = input_derivation(lake, store, self._describer("reading"))
        rows = self._shared.inputs[id_]
        is_checked = store.quarantines() and any(item is store for item in lake.pipeline.checked_by(action))
        is_whole = id_ in action.unfiltered_inputs
        if not is_checked and not is_whole:
            return rows
        describer = self._describer()
        settings = (quarantining(store, describer) if is_checked else [], is_whole)
        [read] = rows.inputs
        rows = derive([rows], describer.notes, settings, settings)
        return rows._replace(inputs=(read._replace(settings=digest(read.settings, settings)),))

    def _saving(self, store: Store, describer: Describer) -> list[object]:
        """How the computed rows reach an output."""
        action = self._action
        merge = action.optional_setting("save_mode_options", SaveModeMergeOptions)
        return [
            "Overwrite" if action.replaces(store) else action.save_mode(store),
            [setting for setting in describer.block(merge) if setting[0] != "type"] if merge else [],
            [name.lower() for name in store.primary_key if action.save_mode(store) == "Merge"],
            quarantining(store, describer) if action.checks_rows else [],
        ]

    def _programs(self, describer: Describer) -> list[object]:
        """The Python and shell scripts of the project that the action's command lines name."""
        root = self._lake.root
        found: list[object] = []
        for program in self._action.optional_setting("scripts", tuple) or ():
            describer.notes.traits.add("python")
            for word in shlex.split(program.linux_cmd or ""):
                if not word.endswith((".py", ".sh")):
                    continue
                if (path := (root / word).resolve()).is_relative_to(root) and path.is_file():
                    is_python = word.endswith(".py")
                    code = describer.python.file(path) if is_python else PythonDigest(digest(path.read_bytes()))
                    found.append(describer.code(code))
        return found


def _fingerprint(rows: Derivation, zone: str, encoding: str, files_read: str) -> Fingerprint:
    inputs: dict[str, str] = {}
    names = {column.digest[:_COLUMN_DIGITS]: column.name for column in rows.columns if column.may_replace}
    for id_, place, settings in rows.inputs:
        while place in inputs:  # Two data objects may read one place.
            place += "+"
        inputs[place] = settings[:8]
        names[place] = id_
    parts = {
        "core": rows.core,
        "columns": "".join(column.digest[:_COLUMN_DIGITS] for column in rows.columns),
        "sql": digest(rows.sql)[:8] if rows.sql else "",
        "python": digest(sorted(set(rows.python)))[:8] if rows.python else "",
        "files": files_read,
        "zone": zone,
        "format": encoding,
    }
    return Fingerprint(rows.exact, {key: value for key, value in parts.items() if value}, inputs, rows.traits, names)


def _script_plan(action: Runnable) -> Plan | None:
    """The query of a script's table or export. No other action has to import the code for scripts."""
    if action.type not in ("ScriptAction", "ExportAction"):
        return None
    from millpond.sqrl.actions import Plan

    return action.optional_setting("query", Plan)
