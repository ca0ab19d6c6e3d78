"""Notes which partitions were written, and which of those each action has processed.

An action that failed, or was left out, so finds its work again even though the actions before it have nothing new.
A file is changed only by the holder of the lock of the data object, or of the action's outputs.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from millpond.diagnostics import refuse_newer
from millpond.run.signals import StopSignal
from millpond.stores.selection import PartitionValues

VERSION = 1
WHOLE = "{}"
Stamps = dict[str, str]
"""By the JSON of a partition's values, or by `WHOLE`: a word that is new for each write."""


@dataclass
class Writes:
    """Of one data object."""

    stamps: Stamps = field(default_factory=dict)
    actions: list[str] = field(default_factory=list)
    """Those that have kept a cursor in it, so that one that is renamed finds its own."""

    def note(self, values: Sequence[PartitionValues]) -> None:
        self.stamps = (self.stamps if values else {}) | dict.fromkeys(map(key_of, values or [{}]), uuid4().hex[:12])


@dataclass
class Progress:
    """Of one action."""

    definition: str | None = None
    """A digest of its settings when it last succeeded."""
    seen: dict[str, dict[str, Stamps]] = field(default_factory=dict)
    """By output and input."""
    pending: dict[str, Any] | None = None
    """The `run` that was about to publish, and what each output would then have `seen`."""
    published: dict[str, list[str]] = field(default_factory=dict)
    """The outputs of its last runs, by the run's token."""
    tidy: list[str] = field(default_factory=list)
    """The runs that have nothing left to clear away."""


def key_of(values: PartitionValues) -> str:
    return json.dumps({name.lower(): value for name, value in values.items()}, sort_keys=True)


def replace_file(path: Path, text: str) -> None:
    """All at once, for a caller that keeps other writers out."""
    draft = path.with_name(f".{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.write_text(text, "utf-8")
    draft.replace(path)


class Ledger:
    def __init__(self, state: Path, *, is_draft: bool = False) -> None:
        """A draft keeps what it is told in memory, and takes no lock."""
        self._state = state
        self._drafts: dict[Path, str] | None = {} if is_draft else None

    def writes(self, data_object: str) -> Writes:
        return Writes(**self._read("writes", data_object))

    def progress(self, action: str) -> Progress:
        return Progress(**self._read("progress", action))

    def save(self, id_: str, entry: Writes | Progress) -> None:
        path = self._state / type(entry).__name__.lower() / f"{id_}.json"
        text = json.dumps({"version": VERSION, **vars(entry)})
        if self._drafts is None:
            replace_file(path, text)
        else:
            self._drafts[path] = text

    def _read(self, kind: str, id_: str) -> dict[str, Any]:
        path = self._state / kind / f"{id_}.json"
        try:
            entry: dict[str, Any] = json.loads((self._drafts or {}).get(path) or path.read_bytes())
        except (FileNotFoundError, ValueError):  # Lost with the machine's power, it only causes work to be redone.
            return {}
        refuse_newer(entry.pop("version"), VERSION, path)
        return entry

    @contextmanager
    def locking(self, written: Sequence[str], read: Sequence[str], stop: StopSignal) -> Iterator[None]:
        """Waits for other runs that use these data objects. All take them in one order, so none waits for ever."""
        with ExitStack() as stack:
            if self._drafts is None:
                (folder := self._state / "locks").mkdir(parents=True, exist_ok=True)
                for id_ in sorted({*written, *read}):
                    stop.lock(stack.enter_context((folder / id_).open("a+b", buffering=0)), shared=id_ not in written)
            yield
