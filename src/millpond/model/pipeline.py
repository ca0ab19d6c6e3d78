"""The graph of data objects and actions that every kind of project becomes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

from millpond.diagnostics import Diagnostic, Origin, ProjectError, suggest
from millpond.model.elements import Action, Connection, DataObject, Element, Reference
from millpond.model.global_options import Global
from millpond.model.graph import components
from millpond.model.secrets import Secret, Secrets

_DATA_OBJECT_FIELDS = ("input_id", "input_ids", "output_id", "output_ids", "recursive_input_ids")


class Overlap(NamedTuple):
    """A written data object whose data another one reads."""

    id: str
    kind: Literal["same", "inside", "part", "possible"]
    """The other names the same place, or a place inside it, or one of which it is a part. Or only the data can tell."""
    path: str = ""
    """From its folder to the place inside it."""


@dataclass(frozen=True)
class Pipeline:
    """The data objects, actions and connections of a project, each by its id, and the graph that they form."""

    root: Path
    """The project folder, where code and schema files are."""
    options: Global = field(default_factory=Global.model_construct)
    connections: dict[str, Connection] = field(default_factory=dict)
    data_objects: dict[str, DataObject] = field(default_factory=dict)
    actions: dict[str, Action] = field(default_factory=dict)
    confined: bool = False
    """Whether the project is untrusted: checking it must run none of its code, and read nothing outside `root`."""
    overlaps: Mapping[str, Sequence[Overlap]] = field(default_factory=dict)
    """By a data object that is read, the others through which its data is written."""

    def __post_init__(self) -> None:
        """Adds to each action's outputs the quarantines of the data objects that it checks."""
        if not any(item.quarantines() for item in self.data_objects.values()):
            return
        actions = dict(self.actions)
        for action in self.actions.values():
            named = (id_ for item in self.checked_by(action) for id_, _ in item.quarantines())
            ids = [id_ for id_ in named if id_ in self.data_objects and id_ not in action.declared_outputs]
            actions[action.id] = action.with_quarantines(ids)
        object.__setattr__(self, "actions", actions)

    def checked_by(self, action: Action) -> list[DataObject]:
        """The data objects whose checks an action applies: its outputs, and inputs that no checking action writes."""
        ids = [*(id_ for id_ in action.inputs if id_ not in self._checked_on_writing), *action.declared_outputs]
        return [self.data_objects[id_] for id_ in ids if id_ in self.data_objects] if action.checks_rows else []

    @cached_property
    def _checked_on_writing(self) -> set[str]:
        return {id_ for action in self.actions.values() if action.checks_rows for id_ in action.declared_outputs}

    def file(self, path: str, origin: Origin | None) -> Path:
        """Finds a file of code or a schema that a setting names. Raises if it is missing or out of bounds."""
        file = (self.root / path).resolve()
        if self.confined and not file.is_relative_to(self.root):
            raise ProjectError(f"{path} is outside the project", origin)
        if not file.is_file():
            raise ProjectError(f"there is no file {path}", origin)
        return file

    @cached_property
    def secrets(self) -> Secrets:
        """Resolves the references to secrets in the settings."""
        return Secrets(self.root, self.options.secret_providers)

    @cached_property
    def writers(self) -> dict[str, list[str]]:
        """Action ids by the data object that they write."""
        return self._index(lambda action: action.outputs)

    @cached_property
    def readers(self) -> dict[str, list[str]]:
        """Action ids by the data object that they read."""
        return self._index(lambda action: action.inputs)

    def _index(self, side: Callable[[Action], list[str]]) -> dict[str, list[str]]:
        index = defaultdict(list)
        for action in self.actions.values():
            for id_ in side(action):
                index[id_].append(action.id)
        return dict(index)

    def predecessors(self, action_id: str) -> list[str]:
        """The ids of the actions that write what this action reads, under any id."""
        return [*self._writers_by_id(action_id), *self._writers_by_place.get(action_id, ())]

    def _writers_by_id(self, action_id: str) -> list[str]:
        return [id_ for input_ in self.actions[action_id].inputs for id_ in self.writers.get(input_, ())]

    def successors(self, action_id: str) -> list[str]:
        """The ids of the actions that read what this action writes, under any id."""
        by_id = (id_ for output in self.actions[action_id].outputs for id_ in self.readers.get(output, ()))
        return [*by_id, *self._readers_by_place.get(action_id, ())]

    def overlaps_of(self, id_: str) -> Sequence[Overlap]:
        """The other data objects through which the data of this one is written."""
        return self.overlaps.get(id_, ())

    @cached_property
    def _writers_by_place(self) -> dict[str, list[str]]:
        """Leaves out those that would form a cycle: a second id is how a project reads what its last run wrote."""
        found: dict[str, list[str]] = {}
        if not self.overlaps:
            return found
        # The surer kinds come first, so that a cycle through a doubtful overlap does not undo them.
        for kinds in (("same", "inside"), ("part",), ("possible",)):
            more = {id_: self._writers_through(action, kinds) for id_, action in self.actions.items()}
            if any(more.values()):
                cycle = components({id_: [*self._writers_by_id(id_), *found.get(id_, ()), *more[id_]] for id_ in more})
                for id_, writers in more.items():
                    found.setdefault(id_, []).extend(one for one in writers if cycle[one] != cycle[id_])
        return found

    def _writers_through(self, action: Action, kinds: Sequence[str]) -> list[str]:
        written = (one.id for id_ in action.inputs for one in self.overlaps_of(id_) if one.kind in kinds)
        return [writer for id_ in written for writer in self.writers.get(id_, ())]

    @cached_property
    def _readers_by_place(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for reader, writers in self._writers_by_place.items():
            for writer in writers:
                found[writer].append(reader)
        return dict(found)

    def in_order(self, action_ids: Iterable[str]) -> list[Action]:
        """Sorts these actions so that each comes after those that it reads from. Raises `CycleError`."""
        chosen = set(action_ids)
        sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(sorted(chosen), ()))
        for id_ in sorted(chosen):
            sorter.add(id_, *(before for before in self.predecessors(id_) if before in chosen))
        return [self.actions[id_] for id_ in sorter.static_order()]

    def elements(self) -> Iterator[Element]:
        """All connections, data objects and actions."""
        yield from self.connections.values()
        yield from self.data_objects.values()
        yield from self.actions.values()

    def needs(self, action: Action) -> list[Element]:
        """An action with the data objects and connections that it uses."""
        ids = [*(id_ for id_, _ in action.references(*_DATA_OBJECT_FIELDS)), *action.quarantine_ids]
        objects = [self.data_objects[id_] for id_ in ids if id_ in self.data_objects]
        connections = [self.connections.get(id_) for item in objects for id_, _ in item.references("connection_id")]
        return [action, *objects, *filter(None, connections)]

    def problems(self) -> Iterator[Diagnostic]:
        """Mistakes in how the elements refer to each other."""
        views: dict[str, str] = {}
        for item in self.data_objects.values():
            yield from _unknown(item.references("connection_id"), self.connections, "connection")
            yield from _unknown(item.quarantines(), self.data_objects, "data object")
            if (other := views.setdefault(item.id.replace("-", "_").lower(), item.id)) != item.id:
                yield Diagnostic(
                    f"'{item.id}' and '{other}' would have the same name in SQL", item.origin, "rename one"
                )
        for action in self.actions.values():
            yield from _unknown(action.references(*_DATA_OBJECT_FIELDS), self.data_objects, "data object")
        for element in (self.options, *self.connections.values(), *self.data_objects.values()):
            for value in (value for block in element.blocks() for value in block.held_values()):
                if isinstance(value, Secret) and (problem := self.secrets.problem(value)):
                    yield problem
        try:
            self.in_order(self.actions)
        except CycleError as error:
            yield self._cycle(error.args[1])

    def _cycle(self, ids: list[str]) -> Diagnostic:
        before, after = (self.actions[id_] for id_ in next(pairwise(ids)))
        origin = next(at for id_, at in after.references("input_id", "input_ids") if id_ in before.outputs)
        hint = "to read its own output, a CustomDataFrameAction lists it in recursiveInputIds"
        return Diagnostic(f"actions form a cycle: {' -> '.join(ids)}", origin, hint if before is after else None)


def _unknown(references: Iterable[Reference], known: Iterable[str], kind: str) -> Iterator[Diagnostic]:
    for id_, origin in references:
        if id_ not in known:
            yield Diagnostic(f"unknown {kind} '{id_}'", origin, suggest(id_, known, listing=f"{kind}s"))
