"""Deletes, archives and compacts partitions after a write."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from sqlglot import exp

from millpond.diagnostics import DataError, Diagnostic, ProjectError
from millpond.engines import Frame, trees
from millpond.quality import terms
from millpond.sql.types import STRING, ArrayType, MapType
from millpond.stores import partitions as parts
from millpond.stores.change import Change, Partitions
from millpond.stores.selection import PartitionValues, Selection
from millpond.stores.store import Contents, HousekeepingMode, Lake, Store, none_awaited
from millpond.stores.tracking.marks import ARCHIVING, COMPACTION, EXPIRY, Mark
from millpond.stores.tracking.versions import key_of

Facts = Mapping[str, trees.Node]
_TEXTS = MapType(STRING, STRING)


class _PerPartition(HousekeepingMode):
    def _plan(self, lake: Lake, store: Store, field: str, partitions: Sequence[PartitionValues], facts: Facts) -> Frame:
        """Each partition's position, and the value of an expression for it."""
        if not store.partition_columns:
            raise ProjectError(f"'{store.id}' has no partitions to keep house in", self.origin, "give it 'partitions'")
        engine = lake.embedded
        names = store.partition_columns
        maps = (
            trees.call("map", *(trees.literal(text) for name in names for text in (name, parts.value_of(one, name))))
            for one in partitions
        )
        listed = trees.cast(trees.call("array", *maps), ArrayType(_TEXTS))
        numbered = engine.derive(exp.Select(expressions=[trees.call("posexplode", listed)]))
        constants = {**facts, "dataObjectId": trees.literal(store.id), "elements": trees.column("col")}
        rows = engine.select(numbered, trees.column("pos"), *(trees.named(v.copy(), n) for n, v in constants.items()))
        value = terms.expression(self.text_of(field))
        value = trees.cast(value, _TEXTS) if field == "archive_partition_expression" else trees.not_(trees.not_(value))
        plan = engine.select(rows, trees.column("pos"), trees.named(value, "value"))
        plan.origin = self.origin_of(field)
        return plan

    def _values(self, contents: Contents, field: str, facts: Facts) -> Iterator[tuple[PartitionValues, Any]]:
        lake = contents.lake
        partitions = contents.partitions()
        for position, value in lake.embedded.rows(self._plan(lake, contents.store, field, partitions, facts)):
            if value is None:
                message = f"this is null for {parts.describe(partitions[position])}; no partition was changed"
                raise DataError(message, self.origin_of(field), "`elements` has the partition's values, as text")
            yield partitions[position], value


class PartitionRetentionMode(_PerPartition):
    """Deletes partitions after each write."""

    retention_condition: str
    """True keeps a partition. It sees the partition's values as the map `elements`, and the run."""

    def check(self, lake: Lake, store: Store, facts: Facts) -> None:
        self._plan(lake, store, "retention_condition", [], facts)

    def apply(
        self, contents: Contents, facts: Facts, *, is_awaited: Callable[[PartitionValues], bool] = none_awaited
    ) -> bool:
        due = [one for one, stays in self._values(contents, "retention_condition", facts) if not stays]
        gone = [one for one in due if not is_awaited(one)]
        if gone:
            _expire(contents, gone)
        return len(gone) < len(due)


def _expire(contents: Contents, partitions: Sequence[PartitionValues]) -> None:
    """Deletes partitions, with the mark that tells readers that their rows were not wrong."""
    present = set(map(key_of, contents.partitions()))
    still_gone = [one for one in contents.expired() if key_of(one) not in present]
    mark = Mark(EXPIRY, "", [*still_gone, *map(dict, partitions)])
    if contents.store.can("write files") and not (contents.store.can("change rows") and contents.columns()):
        staged = contents.stage_files([], Partitions(partitions), overwrite=True)
    else:
        staged = contents.stage(Change(contents.lake.engine.empty(contents.columns()), Partitions(partitions)))
    staged.publish(mark)


class PartitionArchiveCompactionMode(_PerPartition):
    """Moves the rows of partitions into others, and merges the files of partitions, after each write."""

    moves_rows: ClassVar[bool] = True

    archive_partition_expression: str | None = None
    """The partition that a partition's rows belong in, as a map. It sees `elements` and the run."""
    compact_partition_expression: str | None = None
    """True merges a partition's files."""

    def problems(self) -> Iterator[Diagnostic]:
        if not (self.archive_partition_expression or self.compact_partition_expression):
            yield Diagnostic("this needs archivePartitionExpression or compactPartitionExpression", self.origin)

    def check(self, lake: Lake, store: Store, facts: Facts) -> None:
        for field in ("archive_partition_expression", "compact_partition_expression"):
            if getattr(self, field):
                self._plan(lake, store, field, [], facts)
        if self.compact_partition_expression and not (store.can("compact") or store.can("read files")):
            origin = self.origin_of("compact_partition_expression")
            raise ProjectError(f"Millpond cannot compact a {store.type}", origin, "remove this setting")

    def apply(
        self, contents: Contents, facts: Facts, *, is_awaited: Callable[[PartitionValues], bool] = none_awaited
    ) -> bool:
        has_spared = False
        if self.archive_partition_expression:
            has_spared = self._archive(contents, facts, is_awaited)
            contents = contents.lake.open(contents.store.id)
        if self.compact_partition_expression:
            has_spared |= self._compact(contents, facts, is_awaited)
        return has_spared

    def _compact(self, contents: Contents, facts: Facts, is_awaited: Callable[[PartitionValues], bool]) -> bool:
        chosen = [one for one, due in self._values(contents, "compact_partition_expression", facts) if due]
        if contents.store.can("compact"):  # Its readers see through that.
            if chosen:
                contents.compact(chosen)
            return False
        due = [one for one in chosen if len(contents.fetch(Selection([one]))) > 1]
        if scattered := [one for one in due if not is_awaited(one)]:
            earlier = contents.mark(COMPACTION)
            mark = Mark(COMPACTION, "", earlier.cursor + 1 if earlier else 1)
            _replace(contents, scattered, list(filter(None, [contents.read(Selection(scattered))])), mark)
        return len(scattered) < len(due)

    def _archive(self, contents: Contents, facts: Facts, is_awaited: Callable[[PartitionValues], bool]) -> bool:
        engine = contents.lake.engine
        names = [name.lower() for name in contents.store.partition_columns]
        moves: dict[tuple[str | None, ...], list[PartitionValues]] = defaultdict(list)
        staying = []
        typing = contents.typing()
        for one, given in self._values(contents, "archive_partition_expression", facts):
            if sorted(name.lower() for name in given) != sorted(names):
                message = f"this gives {parts.describe(given)}, but needs a value for each of [{', '.join(names)}]"
                raise DataError(message, self.origin_of("archive_partition_expression"))
            if parts.matcher([given], typing)(one):
                staying.append(one)
            else:
                moves[tuple(parts.value_of(given, name) for name in names)].append(one)
        due = sum(map(len, moves.values()))
        for values, sources in list(moves.items()):
            is_target = parts.matcher([dict(zip(names, values, strict=True))], typing)
            moves[values] = [one for one in sources if not is_awaited(one)]
            if not moves[values] or any(map(is_awaited, filter(is_target, staying))):
                del moves[values]
        targets = [dict(zip(names, values, strict=True)) for values in moves]
        staying = list(filter(parts.matcher(targets, typing), staying))
        frames = [contents.read(Selection(staying))] if staying else []
        for target, sources in zip(targets, moves.values(), strict=True):
            if rows := contents.read(Selection(sources)):
                columns = (
                    trees.named(trees.cast(trees.literal(target[n.lower()]), type_), n)
                    if n.lower() in target
                    else trees.column(n)
                    for n, type_ in rows.schema
                )
                frames.append(engine.select(rows, *columns))
        moved = [one for sources in moves.values() for one in sources]
        mark = Mark(ARCHIVING, "", parts.distinct([*contents.archived(), *moved]))
        _replace(contents, [*targets, *moved], list(filter(None, frames)), mark)
        return len(moved) < due


def _replace(contents: Contents, partitions: Sequence[PartitionValues], frames: Sequence[Frame], mark: Mark) -> None:
    if frames:
        contents.stage(Change(contents.lake.engine.union(frames), Partitions(partitions))).publish(mark)
