"""Digests of how a set of rows is made, built up step by step from the inputs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal, NamedTuple

Trait = Literal["python", "clock", "partition values"]


def digest(*values: object) -> str:
    """A short digest of texts and numbers, and of lists and tuples of them."""
    # Unlike `repr`, `ascii` does not depend on the version of Unicode that Python knows.
    return sha256(ascii(values).encode()).hexdigest()[:16]


class OpenColumn(NamedTuple):
    """A column that could have been added without changing any row or any other column."""

    name: str
    """In lower case."""
    digest: str
    may_replace: bool = False
    """It takes the place of an input's column of its name, if there is one."""


class InputDigest(NamedTuple):
    """Where an input is stored, and how it is read."""

    id: str
    place: str
    settings: str


class OutsideRead(NamedTuple):
    """Something that Python reads besides the rows that it is given."""

    kind: Literal["file", "pattern", "variable", "clock", "unseen"]
    what: str
    """A path or a name. For the last two kinds, words that follow "its Python"."""

    @property
    def is_watched(self) -> bool:
        """Whether a plan can tell that it has not changed."""
        return self.kind not in ("clock", "unseen")


@dataclass
class StepNotes:
    """What was found in the definition of one step."""

    sql: list[str] = field(default_factory=list)
    python: list[str] = field(default_factory=list)
    traits: set[Trait] = field(default_factory=set)
    outside: set[OutsideRead] = field(default_factory=set)


class Derivation(NamedTuple):
    """How a set of rows is made. Only `exact` tells whether it has changed; the rest tells how."""

    exact: str
    core: str
    """The digest of everything but `columns`."""
    columns: tuple[OpenColumn, ...] = ()
    inputs: tuple[InputDigest, ...] = ()
    sql: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    traits: frozenset[Trait] = frozenset()
    outside: frozenset[OutsideRead] = frozenset()

    def closing(self, columns: Sequence[OpenColumn]) -> Derivation:
        """The same, for a next step to which it matters whether these columns are there."""
        if not columns:
            return self
        core = digest(self.core, [column.digest for column in columns])
        return self._replace(core=core, columns=tuple(one for one in self.columns if one not in columns))

    def closed(self) -> Derivation:
        """The same, for a next step in which any new column may change the rows."""
        return self.closing(self.columns)

    def mentioning(self, words: Iterable[str]) -> Derivation:
        """The same, for a next step that uses these names: a new column of such a name has replaced an older one."""
        replacing = [column for column in self.columns if column.may_replace]
        if not replacing:
            return self
        names = {word.strip("`").lower() for word in words}
        return self.closing([column for column in replacing if column.name in names])


def derive(
    reads: Sequence[Derivation], notes: StepNotes, exact: object, core: object, columns: Iterable[OpenColumn] = ()
) -> Derivation:
    """The result of a step. `core` is its definition less `columns`, or None if it does nothing but add those."""
    return Derivation(
        exact=digest(exact, [read.exact for read in reads]),
        core=reads[0].core if core is None else digest(core, [read.core for read in reads]),
        columns=(*dict.fromkeys(column for read in reads for column in read.columns), *columns),
        inputs=tuple(dict.fromkeys(one for read in reads for one in read.inputs)),
        sql=(*dict.fromkeys(text for read in reads for text in read.sql), *notes.sql),
        python=(*dict.fromkeys(code for read in reads for code in read.python), *notes.python),
        traits=frozenset(notes.traits).union(*(read.traits for read in reads)),
        outside=frozenset(notes.outside).union(*(read.outside for read in reads)),
    )
