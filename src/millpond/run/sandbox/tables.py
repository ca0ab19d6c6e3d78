"""The data objects of which a sandbox has its own version, and what each of them was made from."""

from __future__ import annotations

import json
import shutil
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from millpond.diagnostics import MillpondError
from millpond.model.graph import reachable
from millpond.model.pipeline import Overlap
from millpond.run.plan.definitions.derivation import digest
from millpond.run.plan.fingerprint import fingerprint_of
from millpond.run.plan.kinds import writers_of
from millpond.run.recording import replace_file
from millpond.run.sandbox.cloning import clone, clone_kind, clone_serves, open_clone, open_within_clone
from millpond.run.sandbox.folders import Sandbox
from millpond.stores.store import Contents, Lake, Store

_BASIS = "basis.json"
_DEFINITIONS = "definitions.json"
_WARNING = "warning.txt"


class Basis(NamedTuple):
    """Digests of what a sandbox's table started from. Once one of them has changed, the table is out of date."""

    stored: str
    definition: str | None


@dataclass(frozen=True)
class SandboxTables:
    """Lies over a lake, and opens a sandbox's own version of each data object that has one."""

    sandbox: Sandbox
    hidden: Collection[str] = ()
    """The ids of those that are opened where they are stored all the same."""

    def holds(self, id_: str) -> bool:
        """Whether the sandbox has its own version of a data object."""
        return id_ not in self.hidden and self.sandbox.table_folder(id_).is_dir()

    def open(self, lake: Lake, store: Store) -> Contents:
        """The sandbox's version of a data object, or else the stored one."""
        if self.holds(store.id):
            return open_clone(lake, store, self.sandbox.table_folder(store.id))
        if one := self.serving(lake, store):
            return open_within_clone(lake, store, one, self.sandbox.table_folder(one.id))
        return store.open(lake)

    def overlaps(self, lake: Lake, id_: str) -> list[Overlap]:
        """Those of the sandbox's tables whose data a data object reads under its own id."""
        return [one for one in lake.pipeline.overlaps_of(id_) if one.kind != "possible" and self.holds(one.id)]

    def serving(self, lake: Lake, store: Store) -> Overlap | None:
        """The table of another id in which the sandbox has all of a data object's data, if there is one."""
        found = self.overlaps(lake, store.id)
        return found[0] if len(found) == 1 and clone_serves(lake, store, found[0]) else None

    def add(self, lake: Lake, id_: str) -> None:
        """Gives the sandbox its own version of a data object, unless it has one."""
        if self.holds(id_):
            return
        basis = basis_of(lake, id_)  # Taken first, so that a write in between makes the clone out of date.
        draft = self.sandbox.draft_folder()
        draft.mkdir(parents=True)
        clone(lake, lake.store(id_), draft)
        replace_file(draft / _BASIS, json.dumps(basis._asdict()))
        draft.rename(self.sandbox.table_folder(id_))

    def basis(self, id_: str) -> Basis | None:
        """What a table started from. None if a crash of the machine has lost that."""
        try:
            return Basis(**json.loads((self.sandbox.table_folder(id_) / _BASIS).read_text("utf-8")))
        except (FileNotFoundError, ValueError):
            return None

    def warn(self, id_: str, message: str) -> None:
        """Keeps a warning with a table, for whoever compares it later."""
        replace_file(self.sandbox.table_folder(id_) / _WARNING, message)

    def warning(self, id_: str) -> str | None:
        """The warning that was kept with a table, if any."""
        path = self.sandbox.table_folder(id_) / _WARNING
        return path.read_text("utf-8") if path.exists() else None

    def catch_up(self, lake: Lake) -> None:
        """Discards the tables that are out of date and those made from them, so that they start afresh."""
        sandbox = self.sandbox
        pipeline = lake.pipeline
        sandbox.remove_drafts()
        definitions = {id_: _definition(lake, id_) for id_ in pipeline.writers}
        earlier = self._earlier_definitions()
        edited = [id_ for id_, definition in definitions.items() if earlier.get(id_) != definition]
        outdated = [id_ for id_ in sandbox.tables if not self._is_current(lake, id_)]

        made_from: dict[str, list[str]] = defaultdict(list)
        for action in pipeline.actions.values():
            for input_ in action.inputs:
                for id_ in (input_, *(one.id for one in pipeline.overlaps_of(input_))):
                    made_from[id_] += action.outputs

        # The causes go last, so that the next run still finds them if this one is killed.
        reached = reachable([*edited, *outdated], made_from.__getitem__)
        following = set(reached).intersection(sandbox.tables).difference(outdated)
        for id_ in (*sorted(following), *outdated):
            sandbox.discard(id_)
        replace_file(sandbox.folder / _DEFINITIONS, json.dumps(definitions))
        # Without the marks in the project's state, the sandbox would redo work that real runs have done.
        if (marks := sandbox.project_state / "marks").is_dir():
            shutil.copytree(marks, sandbox.folder / "marks", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))

    def _earlier_definitions(self) -> dict[str, str | None]:
        """Of all outputs at the last run, as an edit also outdates what follows a table that is not in the sandbox."""
        try:
            return dict(json.loads((self.sandbox.folder / _DEFINITIONS).read_text("utf-8")))
        except (FileNotFoundError, ValueError):
            return {}

    def _is_current(self, lake: Lake, id_: str) -> bool:
        try:
            return bool(writers_of(lake, id_)) and self.basis(id_) == basis_of(lake, id_)
        except MillpondError:  # The run reports it.
            return False


def _definition(lake: Lake, id_: str) -> str | None:
    """A digest of a data object's place and its writers. None if they have a mistake, which the run reports."""
    try:
        store = lake.store(id_)
        fingerprints = sorted(fingerprint_of(lake, action, id_).digest for action in writers_of(lake, id_))
        return digest(store.type, store.address(lake), fingerprints)
    except MillpondError:
        return None


def basis_of(lake: Lake, id_: str) -> Basis:
    """What a sandbox's table would start from now."""
    store = lake.store(id_)
    definition = _definition(lake, id_)
    if clone_kind(store) == "outbox" or not (stored := store.open(lake)).exists:
        return Basis("", definition)
    state = json.dumps([stored.version(), stored.marks()], sort_keys=True, default=dict)
    return Basis(digest(state), definition)
