"""Tells a declared key that its source has renamed from one that is optional, in formats that map by name."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from typing import NamedTuple

from millpond.diagnostics import DataError
from millpond.engines import FILE_NUMBER, Engine, Frame, trees
from millpond.sql import types as t
from millpond.stores.files.base import FileStore
from millpond.stores.files.formats.headers import fold
from millpond.stores.files.formats.moved_values import MovedValues
from millpond.stores.files.source_files import SourceFile
from millpond.stores.files.surroundings import Surroundings

_MOST_FILES = 20
_FILES_FOR_VALUES = 3
_BYTES_FOR_KEYS = 32 * 2**20
_STORED_ROWS = 1000
_ALIKE = 0.8
_NEARLY_ALL = 0.9
_LONG_RUN = 10
"""A key that so many records have, one after the other, does not look optional."""

KeyPath = tuple[str, ...]
"""The names that lead to a field, in lower case. Arrays on the way do not count."""


class KeyedFileStore(FileStore):
    """Files whose records name their fields, and may leave some out."""

    ignored_settings = "allow_missing_columns"

    allow_missing_columns: tuple[str, ...] = ()
    """Columns of `schema` that a file may lack although it has new keys, such as `[fax, address.zip]`, or `["*"]`."""


class Gaps(NamedTuple):
    """Where a read has no values."""

    lacking: Mapping[KeyPath, Sequence[SourceFile]]
    """By field, the files in which it is null throughout."""
    with_empty_records: Sequence[SourceFile]
    """The files with a record in which every column is null."""
    partly_lacking: Mapping[KeyPath, Sequence[SourceFile]]
    """By field, the files in which only some records have a value in it."""
    flagged: Sequence[SourceFile]
    """The files with a record that meets the further condition."""


def find_gaps(
    engine: Engine, files: Sequence[SourceFile], raw: Frame, schema: t.Schema, condition: trees.Node | None = None
) -> Gaps:
    """Looks at the numbered rows of these files. One that Millpond or Spark wrote has no gaps.

    A further `condition` is tested in the same pass.
    """
    paths = list(_paths(schema))
    is_empty = trees.all_of(trees.is_null(trees.column(name)) for name in schema.names)
    flags = [
        _flag(is_empty),
        _flag(condition or trees.literal(False)),
        *(_has_value(raw.schema, path) for path in paths),
    ]
    query = trees.select(
        raw, trees.column(FILE_NUMBER), trees.count_all(), *(trees.call("sum", flag) for flag in flags)
    )
    query = query.group_by(trees.column(FILE_NUMBER), copy=False)
    lacking: dict[KeyPath, list[SourceFile]] = {}
    partly_lacking: dict[KeyPath, list[SourceFile]] = {}
    with_empty_records = []
    flagged = []
    for number, records, has_empty_record, is_flagged, *filled in sorted(engine.rows(engine.derive(query, raw))):
        if (file := files[number]).is_written:
            continue
        if has_empty_record:
            with_empty_records.append(file)
        if is_flagged:
            flagged.append(file)
        for path, count in zip(paths, filled, strict=True):
            if count != records:
                (partly_lacking if count else lacking).setdefault(path, []).append(file)
    return Gaps(lacking, with_empty_records, partly_lacking, flagged)


class RenameCheck:
    """A key counts as renamed if a file lacks it, has an undeclared one beside it, and there is a second sign."""

    def __init__(
        self,
        store: KeyedFileStore,
        schema: t.Schema,
        around: Surroundings,
        infer: Callable[[Sequence[SourceFile]], t.Schema | None],
        read: Callable[[SourceFile, t.Schema], Frame],
    ) -> None:
        """`infer` gives the keys that some files have, as if there were no schema, and `read` their values."""
        self._schema = schema
        self._read = read
        self._compared: dict[str, list[MovedValues]] = {}
        self._store = store
        self._declared = _paths(schema)
        self._around = around
        self._infer = infer
        self._schemas: dict[tuple[str, ...], t.Schema | None] = {}

    def run(self, engine: Engine, files: Sequence[SourceFile], gaps: Gaps) -> None:
        """Raises for the first key that seems to be renamed. `files` are all that are being read."""
        for path, lacking in gaps.lacking.items():
            if self._is_optional(path) or not self._new_keys(path, lacking):
                continue
            others = self._keys_beside(path, files, lacking)
            if self._new_keys(path, lacking, others):
                was_there = bool(others) or any(
                    _is_always_filled(engine, rows, path) for rows, _ in self._around.loaded()
                )
                self._judge(path, lacking, others, was_there=was_there)
                self._judge_by_values(engine, path, lacking, others)

    def run_within_files(
        self,
        engine: Engine,
        files: Sequence[SourceFile],
        gaps: Gaps,
        successors: Callable[[SourceFile, Collection[str]], Mapping[str, Collection[str]]],
    ) -> None:
        """Likewise for a key that gives way to another within a file. `successors` is a quick look for those."""
        suspects: dict[str, tuple[SourceFile, list[KeyPath]]] = {}
        for path, some in gaps.partly_lacking.items():
            # The files after a rename lack the field throughout, so it is in the newest that has any.
            newest = sorted(some, key=lambda file: file.stored.modified_ns)[-_MOST_FILES:]
            for file in () if self._is_optional(path) else newest:
                suspects.setdefault(file.path, (file, []))[1].append(path)
        for file, paths in suspects.values():
            later = successors(file, {path[-1] for path in paths})
            pairs = [(path, (*path[:-1], name)) for path in paths for name in sorted(later.get(path[-1], ()))]
            if not (pairs := [pair for pair in pairs if pair[1] not in self._declared]):
                continue
            if not (schema := self._schema_of([file])):
                continue
            for path, new in pairs:
                if not _have_like_types(schema, path, new):
                    continue
                columns = t.Schema(tuple(field for field in schema if field.name.lower() in (path[0], new[0])))
                if self._gives_way(engine, files, file, self._read(file, columns), path, new):
                    what = f"{file.shown} lacks the column '{self._declared[path]}' from some record on"
                    raise self._refusal(what, path, _paths(schema)[new])

    def _gives_way(
        self, engine: Engine, files: Sequence[SourceFile], file: SourceFile, rows: Frame, path: KeyPath, new: KeyPath
    ) -> bool:
        """Whether the values have moved, or nearly each record has just one of the keys and there is a second sign."""
        old_flag, new_flag = (_has_value(rows.schema, one) for one in (path, new))
        has_parent = _has_value(rows.schema, path[:-1]) if path[:-1] else trees.literal(1)
        flags = (has_parent, old_flag, new_flag, old_flag.copy() * new_flag.copy())
        [counts] = engine.rows(engine.select(rows, *(trees.call("sum", flag) for flag in flags)))
        records, before, after, both = (int(count or 0) for count in counts)
        if both or not after:
            return False
        if any(one.have_moved(path, new, by_record_only=True) for one in self._comparisons(engine, file)):
            return True
        if before + after < records * _NEARLY_ALL:
            return False
        if _are_alike(fold(path[-1]), fold(new[-1])):
            return True
        others = self._keys_beside(path, files, [file])
        is_required = any(_is_always_filled(engine, rows, path) for rows, _ in self._around.loaded())
        return new not in others and (bool(others) or is_required or before >= _LONG_RUN)

    def _is_optional(self, path: KeyPath) -> bool:
        allowed = tuple(f"{path.lower()}." for path in self._store.allow_missing_columns)
        return "*." in allowed or f"{'.'.join(path)}.".startswith(allowed)

    def _judge(
        self, path: KeyPath, lacking: Sequence[SourceFile], others: Collection[KeyPath], *, was_there: bool
    ) -> None:
        """The second sign is that the field `was_there` before, or that a new key has nearly its name."""
        alike = [key for key in self._new_keys(path, lacking, others) if _are_alike(fold(path[-1]), fold(key[-1]))]
        if not (was_there or alike):
            return
        for file in lacking:
            keys = self._keys_of([file])
            new = [key for key in alike if key in keys] or (self._new_keys(path, [file], others) if was_there else [])
            if path in keys or not new:
                continue
            raise self._refusal(f"{file.shown} lacks the column '{self._declared[path]}'", path, keys[new[0]])

    def _judge_by_values(
        self, engine: Engine, path: KeyPath, lacking: Sequence[SourceFile], others: Collection[KeyPath]
    ) -> None:
        """For a key that not every record had, the second sign is in the values that an output holds for it."""
        if not any(_is_ever_filled(engine, rows, path) for rows, _ in self._around.loaded()):
            return
        for file in sorted(lacking, key=lambda file: -file.stored.modified_ns)[:_FILES_FOR_VALUES]:
            if not (schema := self._schema_of([file])) or path in (keys := _paths(schema)):
                continue
            for new in self._new_keys(path, [file], others):
                declared, found = _type_at(self._schema, path), _type_at(schema, new)
                is_alike = _kind(declared) == _kind(found)
                # Numbers and times may be spelled as text, so there the values alone tell.
                if (is_alike or t.STRING in (declared, found) or found == t.UNKNOWN) and any(
                    one.have_moved(path, new, by_record_only=not is_alike) for one in self._comparisons(engine, file)
                ):
                    raise self._refusal(f"{file.shown} lacks the column '{self._declared[path]}'", path, keys[new])

    def _comparisons(self, engine: Engine, file: SourceFile) -> list[MovedValues]:
        if file.path not in self._compared and (outputs := list(self._around.loaded())):
            found = self._schema_of([file]) or self._schema
            records = self._read(file, t.Schema(tuple(field for field in found if _can_be_read(field))))
            self._compared[file.path] = [MovedValues(engine, records, *output, self._schema) for output in outputs]
        return self._compared.get(file.path, [])

    def _refusal(self, what: str, path: KeyPath, new_name: str) -> DataError:
        new_name = new_name[:200]
        listed = ", ".join(f'"{name}"' for name in (*self._store.allow_missing_columns, self._declared[path]))
        hint = (
            f"if it was renamed, add '{new_name}' to 'schema', and take either of the two with coalesce in a "
            f"transformer; if it is optional, give '{self._store.id}' allowMissingColumns = [{listed}]"
        )
        return DataError(
            f"{what}, and has '{new_name}', which the schema lacks", self._store.origin_of("schema_"), hint
        )

    def _new_keys(self, path: KeyPath, files: Sequence[SourceFile], known: Collection[KeyPath] = ()) -> list[KeyPath]:
        """The undeclared keys that these files have in the object in which the field belongs."""
        beside = (key for key in self._keys_of(files) if key[:-1] == path[:-1])
        return [key for key in beside if key not in self._declared and key not in known]

    def _keys_beside(self, path: KeyPath, files: Sequence[SourceFile], lacking: Sequence[SourceFile]) -> set[KeyPath]:
        """The keys of the source's files that do have the field. None of those can be its new name."""
        without = {file.path for file in lacking}
        having = [file for file in files if file.path not in without][-_MOST_FILES:]
        others = self._around.other_files(_BYTES_FOR_KEYS)
        found = [self._keys_of(having), *(self._keys_of([file]) for file in others)]
        return {key for keys in found if path in keys for key in keys}

    def _keys_of(self, files: Sequence[SourceFile]) -> Mapping[KeyPath, str]:
        return _paths(schema) if (schema := self._schema_of(files)) else {}

    def _schema_of(self, files: Sequence[SourceFile]) -> t.Schema | None:
        if (name := tuple(file.path for file in files)) not in self._schemas:
            self._schemas[name] = None
            with suppress(DataError):  # What keeps a schema from being inferred is no fault under a declared one.
                self._schemas[name] = self._infer(files) if files else None
        return self._schemas[name]


def _have_like_types(schema: t.Schema, *paths: KeyPath) -> bool:
    """Whether there are such fields, and all hold numbers or values of one other kind."""
    kinds = {_kind(_type_at(schema, path)) for path in paths}
    return len(kinds) == 1 and all(path in _paths(schema) for path in paths)


def _type_at(type_: t.DataType, path: KeyPath) -> t.DataType | None:
    if not path:
        return type_
    if isinstance(type_, t.ArrayType):
        return _type_at(type_.element, path)
    field = type_.find(path[0]) if isinstance(type_, t.StructType) else None
    return field and _type_at(field.type, path[1:])


def _kind(type_: t.DataType | None) -> object:
    if type_ in (*t.INTEGERS, t.FLOAT, t.DOUBLE) or isinstance(type_, t.DecimalType):
        return t.DOUBLE
    return type(type_) if isinstance(type_, t.StructType | t.ArrayType) else type_


def _paths(schema: t.Schema) -> dict[KeyPath, str]:
    """Each field at any depth, with its name as it is spelled. XML's prefixes of namespaces do not count."""
    return {tuple(name.lower().rpartition(":")[2] for name in names): ".".join(names) for names in _names(schema)}


def _names(type_: t.DataType) -> Iterator[tuple[str, ...]]:
    if isinstance(type_, t.ArrayType):
        yield from _names(type_.element)
    elif isinstance(type_, t.StructType):
        for name, inner in type_:
            yield (name,)
            yield from ((name, *rest) for rest in _names(inner))


def _has_value(type_: t.DataType, path: KeyPath, value: trees.Node | None = None, depth: int = 0) -> trees.Node:
    """1 where a row, or a `value` within it, has a value in the field, and otherwise 0 or null."""
    if value is not None and not path:
        return _flag(trees.not_(trees.is_null(value)))
    if value is not None and isinstance(type_, t.ArrayType):
        item = trees.column(f"item{depth}")
        return trees.call("array_max", trees.each(value, item.name, _has_value(type_.element, path, item, depth + 1)))
    for name, inner in type_ if isinstance(type_, t.StructType) else ():
        if name.lower().rpartition(":")[2] == path[0]:
            return _has_value(
                inner, path[1:], trees.column(name) if value is None else trees.member(value, name), depth
            )
    return trees.literal(0)


def _flag(condition: trees.Node) -> trees.Node:
    return trees.when(condition, trees.literal(1), trees.literal(0))


def _can_be_read(field: t.Field) -> bool:
    """An engine has no name for an empty key, which is no fault where the schema leaves it out."""
    return all(all(names) for names in _names(t.Schema((field,))))


def _is_ever_filled(engine: Engine, rows: Frame, path: KeyPath) -> bool:
    if not rows.schema.find(path[0]):
        return False
    query = trees.select(rows, trees.column(path[0]), where=_has_value(rows.schema, path).eq(1))
    return engine.count(engine.derive(query.limit(1, copy=False), rows)) > 0


def _is_always_filled(engine: Engine, rows: Frame, path: KeyPath) -> bool:
    """Whether the first rows of an output all have a value in this field, so that it is not optional."""
    flag = trees.named(trees.call("coalesce", _has_value(rows.schema, path), trees.literal(0)), "flag")
    flags = engine.rows(engine.derive(trees.select(rows, flag).limit(_STORED_ROWS, copy=False), rows))
    return bool(flags) and all(is_filled for (is_filled,) in flags)


def _are_alike(one: str, other: str) -> bool:
    """As a name is to a misspelling of it, and `quantity` to `qty`."""
    short, long = sorted((one, other), key=len)
    letters = iter(long)
    has_same_ends = len(short) > 2 and (short[0], short[-1]) == (long[0], long[-1])
    return (has_same_ends and all(letter in letters for letter in short)) or SequenceMatcher(
        None, one, other
    ).ratio() >= _ALIKE
