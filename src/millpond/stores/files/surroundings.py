"""What is known of a source beyond the files that one read takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from millpond.diagnostics import DataError
from millpond.engines import Frame
from millpond.sql import types as t
from millpond.stores.columns.evolution import wider
from millpond.stores.columns.seen_columns import seen_columns
from millpond.stores.files.source_files import SourceFile
from millpond.stores.selection import StoredFile
from millpond.stores.store import Lake

_MOST_FILES = 20
_BYTES_FOR_SPELLINGS = 256 * 2**20
"""Only the beginning of each file is read, but a remote one is fetched whole."""
_BYTES_FOR_TYPES = 8 * 2**20

Reshape = Callable[[t.DataType, t.DataType], t.DataType]


class Surroundings:
    """The other files of a source, and the table that holds its earlier rows. Each is looked at only on demand."""

    def __init__(
        self,
        lake: Lake,
        id_: str,
        others: Callable[[], Sequence[StoredFile]],
        fetch: Callable[[Sequence[StoredFile]], list[SourceFile]],
        *,
        is_increment: bool,
    ) -> None:
        self._lake = lake
        self._id = id_
        self._others = others
        self._fetch = fetch
        self.is_increment = is_increment

    def other_files(self, most_bytes: int = _BYTES_FOR_SPELLINGS) -> list[SourceFile]:
        """The newest few of the files that this read leaves out."""
        chosen: list[StoredFile] = []
        for file in sorted(self._others(), key=lambda file: -file.modified_ns):
            if len(chosen) < _MOST_FILES and file.size <= most_bytes:
                chosen.append(file)
                most_bytes -= file.size
        return self._fetch(chosen)

    def settle(
        self,
        found: t.Schema,
        infer: Callable[[Sequence[SourceFile]], t.Schema | None],
        reshape: Reshape = lambda found, _: found,
    ) -> t.Schema:
        """The types in which to read files that by themselves show `found`, where `VOID` stands for no value.

        `infer` does for other files what gave `found`. `reshape` gives a type the shape of a known one, where the
        format spells both alike.
        """
        known = self._stored()
        if not known and (others := self.other_files(_BYTES_FOR_TYPES)):
            with suppress(DataError):  # A file's faults are for the read that takes it.
                known = infer(others)
        settled = _beside(found, known, reshape, widens=True)
        lake = self._lake
        if lake.state and (seen := seen_columns(lake.state, lake.pipeline, self._id)) and seen.is_current:
            settled = _beside(settled, seen.schema, reshape, widens=False)
        settled = _open_as_text(settled)
        assert isinstance(settled, t.Schema)
        return settled

    def loaded(self) -> Iterator[tuple[Frame, Sequence[str]]]:
        """The rows and the primary key of each output of the running action, if that reads this source."""
        lake = self._lake
        for name in lake.pipeline.readers.get(self._id, ()):
            for output in filter(None, map(lake.stand_ins.get, lake.pipeline.actions[name].outputs)):
                if output.store.can("read rows") and output.exists and (rows := output.read()):
                    yield rows, output.store.primary_key

    def _stored(self) -> t.Schema | None:
        """The columns of an output that the running action adds this source's rows to, as they are."""
        lake = self._lake
        for name in lake.pipeline.readers.get(self._id, ()):
            action = lake.pipeline.actions[name]
            if getattr(action, "transformers", None) != () or list(action.inputs) != [self._id]:
                continue
            if output := lake.stand_ins.get(action.outputs[0]):
                is_replaced = action.type == "CopyAction" and output.store.mode.startswith("Overwrite")
                if self.is_increment or not is_replaced:
                    return output.columns()
        return None


def _beside(found: t.DataType, known: t.DataType | None, reshape: Reshape, *, widens: bool) -> t.DataType:
    """Takes from the known type what the values leave open. With `widens`, also what holds more than they need."""
    if known is None or known in (t.VOID, t.UNKNOWN):
        return found
    if found == t.VOID or (found == t.UNKNOWN and widens and isinstance(known, t.StructType | t.MapType)):
        return known
    if found == t.UNKNOWN:
        return found
    found = reshape(found, known)
    if isinstance(known, t.ArrayType) and isinstance(found, t.ArrayType):
        return t.ArrayType(_beside(found.element, known.element, reshape, widens=widens))
    if isinstance(known, t.StructType) and isinstance(found, t.StructType):
        types = {name.lower(): type_ for name, type_ in known}
        return t.StructType(
            tuple(
                t.Field(name, _beside(type_, types.get(name.lower()), reshape, widens=widens)) for name, type_ in found
            )
        )
    if not widens or isinstance(found, t.ArrayType | t.MapType):
        return found
    if isinstance(found, t.StructType):
        return known if isinstance(known, t.MapType) else found
    is_wider = known == t.STRING or (found, known) == (t.DATE, t.TIMESTAMP) or wider(known, found, stored=True) == known
    return known if is_wider else found


def _open_as_text(type_: t.DataType) -> t.DataType:
    if isinstance(type_, t.StructType):
        return t.StructType(tuple(t.Field(name, _open_as_text(inner)) for name, inner in type_))
    if isinstance(type_, t.ArrayType):
        return t.ArrayType(_open_as_text(type_.element))
    if isinstance(type_, t.MapType):
        return t.MapType(type_.key, _open_as_text(type_.value))
    return t.STRING if type_ in (t.VOID, t.UNKNOWN) else type_
