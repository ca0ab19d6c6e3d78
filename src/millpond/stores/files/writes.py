"""Stages rows or loose files for a folder, and publishes them with their manifest."""

from __future__ import annotations

import filecmp
import posixpath
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from uuid import uuid4

from sqlglot import exp

from millpond import sql
from millpond.diagnostics import DataError, ProjectError, RunError, WriteConflictError
from millpond.diagnostics.wording import counted
from millpond.engines import Frame, WriteOptions, WrittenFile, trees
from millpond.engines.scratch import fresh_path
from millpond.sql.types import Schema
from millpond.stores import partitions as parts
from millpond.stores.change import Change, LooseFile, Replaces
from millpond.stores.columns.evolution import conform
from millpond.stores.files.formats.packing import pack, packed_name
from millpond.stores.files.manifest import Manifest
from millpond.stores.files.reader import FolderReader, has_part_name
from millpond.stores.files.repartition import Repartition
from millpond.stores.files.settings import FileSettings
from millpond.stores.files.source_files import SourceFile
from millpond.stores.selection import PartitionValues, Selection, StoredFile
from millpond.stores.store import Lake, Staged
from millpond.stores.tracking.marks import Mark, moves_cursor

_TASK = "mp_task"
_HIVE_NAME = re.compile(r"\d{6}_\d+(_copy_\d+)?")


def by_folder(lake: Lake, rows: Frame, partitions: Sequence[str]) -> dict[str, Frame]:
    """The rows of each `name=value/` folder, without those columns. The whole is computed once."""
    if not partitions:
        return {"": rows}
    schema, paths = parked_by_folder(lake, rows, partitions)
    return {prefix: lake.engine.read_parquet(files, schema) for prefix, files in paths.items()}


def parked_by_folder(
    lake: Lake, rows: Frame, partitions: Sequence[str], *, one_file: bool = False
) -> tuple[Schema, dict[str, list[str]]]:
    """Writes rows as temporary Parquet files, and gives their columns and their paths by `name=value/` folder."""
    folder = lake.scratch.folder()
    paths = defaultdict(list)
    for file in lake.engine.write(rows, folder, WriteOptions("parquet", partitions, "lz4", one_file=one_file)):
        values = parts.partition_of(file.path.relative_to(folder).as_posix())
        paths[parts.folder_of(values, partitions)].append(str(file.path))
    return Schema(tuple(field for field in rows.schema if field.name not in partitions)), paths


@contextmanager
def drafts(staging: Path) -> Iterator[Path]:
    """A folder for tasks to write in. What is not moved out goes with it, such as the file of a first attempt."""
    (folder := staging / f".drafts-{uuid4().hex}").mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def rewrite(lake: Lake, staging: Path, targets: Mapping[Path, Path], write: Callable[[Path, Path], object]) -> None:
    """Has the engine's machines make each target from its source. `write` gets the source, and a path of that name."""
    if not targets:
        return
    with drafts(staging) as draft:

        def attempt(some: Sequence[Path]) -> dict[Path, Path]:
            (own := fresh_path(draft, "")).mkdir()
            made = {target: own / target.relative_to(staging) for target in some}
            for folder in {path.parent for path in made.values()}:
                folder.mkdir(parents=True, exist_ok=True)
            for target, path in made.items():
                write(targets[target], path)
            return made

        for made in lake.engine.spread(attempt, list(targets)):
            for target, path in made.items():
                path.rename(target)


def _packed(lake: Lake, staging: Path, files: Sequence[tuple[Path, str | None]], codec: str | None) -> list[Path]:
    """Gives written files their names, and packs them as the codec or a name says."""
    targets = []
    codecs = {}
    sources = {}
    for path, name in files:
        target, packing = packed_name(path, codec, name)
        targets.append(target)
        if packing:
            sources[target] = path
            codecs[path] = packing
        else:
            path.rename(target)
    rewrite(lake, staging, sources, lambda path, target: pack(path, target, codecs[path]))
    for path in sources.values():
        path.unlink()
    return targets


def _repartitioned(
    lake: Lake, store: FileSettings, rows: Frame, staging: Path, plan: Repartition
) -> Iterator[tuple[WrittenFile, str | None]]:
    engine = lake.engine
    columns = list(store.partitions)
    if is_split := plan.number_of_tasks_per_partition > 1:
        rows = engine.select(rows, *map(trees.column, rows.schema.names), trees.named(plan.task(rows.schema), _TASK))
        columns.append(_TASK)
    for prefix, part in by_folder(lake, rows, columns).items():
        name = plan.filename
        if is_split:
            prefix, _, number = prefix.rstrip("/").rpartition(f"{_TASK}=")
            stem, dot, extension = (name or "").partition(".")
            name = name and f"{stem}.{number}{dot}{extension}"
        order = [
            exp.Ordered(this=trees.column(column), desc=descends, nulls_first=not descends)
            for column, descends in plan.order.items()
            if part.schema.find(column)
        ]
        if order:
            part = engine.derive(trees.select(part).order_by(*order, copy=False), part)
        (staging / prefix).mkdir(parents=True, exist_ok=True)
        yield from ((file, name) for file in store.encode(lake, part, staging / prefix, WriteOptions(one_file=True)))


def stage_rows(before: FolderReader, change: Change) -> StagedFiles:
    """Writes the rows of a change as files of the store's format, into a staging folder."""
    store = before.store
    lake = before.lake
    staging = before.folder.staging()
    schema = store.without_filename(change.rows.schema)
    rows = parts.with_text_partitions(lake.engine, conform(lake.engine, change.rows, schema), store.partitions)
    if store.spark_repartition:
        written = list(_repartitioned(lake, store, rows, staging, store.spark_repartition))
    else:
        output = WriteOptions(partitions=store.partitions, one_file=bool(before.folder.only))
        written = [(file, before.folder.only) for file in store.encode(lake, rows, staging, output)]
    adds_nothing = change.replaces == "nothing" and all(file.rows == 0 for file, _ in written)
    if adds_nothing and before.files and schema == before.written_schema:
        for file, _ in written:  # A file with no rows would make a new version.
            file.path.unlink()
        written = []
    paths = _packed(lake, staging, [(file.path, name) for file, name in written], store.codec)
    staged = StagedFiles.of(before, staging, paths, change.replaces, schema)
    if taken := staged.overwritten():
        message = f"{before.folder.show(taken)} exists, and appending would replace it"
        raise ProjectError(message, store.origin, "let Millpond name the files, or overwrite")
    if all(file.rows is not None for file, _ in written):
        staged.added = sum(file.rows or 0 for file, _ in written)
    return staged


def stage_files(
    before: FolderReader, files: Sequence[LooseFile], replaces: Replaces, *, overwrite: bool
) -> StagedFiles:
    """Copies files into a staging folder, under the names that they will have."""
    store = before.store
    folder = before.folder
    layout = before.store.layout
    staging = folder.staging()
    targets = dict[Path, Path]()
    for file in files:
        partition = {column: parts.value_of(file.partition, column) for column in store.partitions}
        name = (
            layout.name_of(partition, file.name) if layout else parts.folder_of(partition, store.partitions) + file.name
        )
        target = staging / (folder.only or name)
        if target in targets:
            raise DataError(f"two files would both become {folder.show(folder.only or name)}")
        target.parent.mkdir(parents=True, exist_ok=True)
        targets[target] = file.path
    rewrite(before.lake, staging, targets, shutil.copyfile)
    staged = StagedFiles.of(before, staging, list(targets), replaces, None)
    if not overwrite and (taken := staged.overwritten()):
        raise DataError(f"{folder.show(taken)} exists, and 'overwrite' is false")
    staged.files = len(files)
    return staged


@dataclass(eq=False)
class StagedFiles(Staged):
    """Files in a staging folder, and the stored ones that they replace."""

    _before: FolderReader
    _staging: Path
    _schema: Schema | None
    """That of the rows that the files were written from."""
    _goes: Callable[[PartitionValues], bool]
    """Whether the stored files of a partition are replaced."""
    new: list[StoredFile]
    remove: list[str]
    _kept: list[StoredFile]
    _manifest: Manifest

    @classmethod
    def of(
        cls, before: FolderReader, staging: Path, paths: Sequence[Path], replaces: Replaces, schema: Schema | None
    ) -> StagedFiles:
        """Looks at the files that have been laid out in `staging`, and works out which stored ones go."""
        store = before.store
        partition_of = store.layout.partition_of if store.layout else parts.partition_of
        names = {path.relative_to(staging).as_posix(): path.stat() for path in paths}
        new = [StoredFile(name, s.st_size, s.st_mtime_ns, partition_of(name) or {}) for name, s in names.items()]
        if len(before.filtered(new)) < len(new):
            origin = store.file_options.origin_of("path_glob_filter")
            raise ProjectError(f"pathGlobFilter would hide files that are written to '{store.id}'", origin)
        typing = before.typing(schema or store.declared_schema(before.lake) or before.written_schema or Schema(()))
        goes = parts.replaced_partitions(replaces, [file.partition for file in new], store.id, typing)
        remove = [file.name for file in before.files if goes(file.partition)]
        _refuse_other_files(before, set(remove) - set(names))
        replaced = {*remove, *names}
        kept = [file for file in before.files if file.name not in replaced]
        manifest = _next_manifest(before, kept, new, schema)
        return cls(before, staging, schema, goes, new, remove, kept, manifest)

    def overwritten(self) -> str | None:
        """A file that was to stay, and has the name of a new one."""
        return next((file.name for file in self._overwritten_files()), None)

    def namesakes(self) -> list[tuple[SourceFile, Path]]:
        """All such files, each with the path of the new one."""
        return [(old, self._staging / old.stored.name) for old in self._before.sources(self._overwritten_files())]

    def _overwritten_files(self) -> list[StoredFile]:
        names = {file.name for file in self.new} - set(self.remove)
        return [file for file in self._before.files if file.name in names]

    def after(self) -> FolderReader:
        before = self._before
        after = self._before.reopened()
        after.files = [*self._kept, *self.new]
        after.manifest = self._manifest
        staged = {file.name: str(self._staging / file.name) for file in self.new}
        after.staged_paths = {**before.staged_paths, **staged}
        after.is_staged = True
        return after

    def written(self) -> Frame:
        engine = self._before.lake.engine
        after = self.after()
        if not self._schema:
            return after.read(Selection(files=self.new)) or engine.empty(None)
        after.written_schema = self._schema
        schema = after.store.with_filename(self._schema)
        return conform(engine, after.read(Selection(files=self.new)) or engine.empty(schema), schema)

    def partitions(self) -> list[PartitionValues]:
        return parts.distinct(file.partition for file in self.new)

    def is_unchanged(self) -> bool:
        before = self._before
        new = {file.name: file.size for file in self.new}
        stored = {file.name: file.size for file in before.files}
        if self._schema or not new or not new.items() <= stored.items() or not new.keys() >= set(self.remove):
            return False
        paths = (source.path for source in before.sources(self.new))
        pairs = [(path, self._staging / name) for path, name in zip(paths, new, strict=True)]
        return all(before.lake.engine.each(lambda pair: filecmp.cmp(*pair, shallow=False), pairs))

    def publish(self, mark: Mark | None) -> None:
        before = self._before
        manifest = self._manifest
        changes_files = bool(self.new or self.remove)
        if mark and (changes_files or moves_cursor(mark, before.mark(mark.action))):
            marks = {**manifest.marks, mark.action: mark}
            manifest = manifest._replace(marks=marks, expects_files=bool(self._kept or self.new))
        if not changes_files and manifest == before.manifest and before.exists:
            return
        names = {file.name for file in self.new}
        _switch(before, self._staging, manifest, self.remove, lambda f: self._goes(f.partition) or f.name in names)


def _refuse_other_files(before: FolderReader, doomed: set[str]) -> None:
    """Raises if a write would delete files that neither Millpond nor an engine has put there."""
    store = before.store
    manifest = before.manifest
    if store.replace_other_files:
        return
    # A transfer keeps no list of its names, so after one any file of the format may be ours.
    may_hold_transfers = bool(manifest.marks) and not manifest.schema

    def is_ours(file: StoredFile) -> bool:
        name = posixpath.basename(file.name)
        if has_part_name(file) or file.name in manifest.named or _HIVE_NAME.fullmatch(name):
            return True
        return may_hold_transfers and fnmatchcase(name.lower(), store.name_pattern.lower())

    if others := [file.name for file in before.files if file.name in doomed and not is_ours(file)]:
        message = (
            f"writing '{store.id}' would delete {counted(len(others), 'file')} that Millpond did not write, "
            f"such as {before.folder.show(others[0])}"
        )
        hint = "give it a folder of its own, or set replaceOtherFiles = true if they may go"
        raise RunError(message, store.origin_of("path"), hint)


def publish_manifest(before: FolderReader, manifest: Manifest) -> None:
    """Replaces the manifest of a folder, and no other file."""
    _switch(before, before.folder.staging(), manifest, [], lambda _: False)


def _switch(
    before: FolderReader,
    staging: Path,
    manifest: Manifest,
    remove: Sequence[str],
    is_in_the_way: Callable[[StoredFile], bool],
) -> None:
    if manifest != before.manifest:
        (staging / Manifest.name_in(before.folder)).write_text(manifest.text(), "utf-8")

    def confirm() -> None:
        now = before.reopened()
        # A file that is merely delivered beside an append, or collected meanwhile, disturbs nothing.
        known = {file[:3] for file in before.files}
        arrived = [file for file in now.files if file[:3] not in known]
        if now.manifest != before.manifest or any(map(is_in_the_way, arrived)):
            raise WriteConflictError(f"'{before.store.id}' changed during this run; nothing was written. Run again.")

    before.folder.switch(staging, remove, confirm)


def _next_manifest(
    before: FolderReader, kept: Sequence[StoredFile], new: Sequence[StoredFile], schema: Schema | None
) -> Manifest:
    old = before.manifest
    named = {file.name: file.size for file in kept if old.named.get(file.name) == file.size}
    if schema:
        named |= {file.name: file.size for file in new if not has_part_name(file)}
        ddl = sql.spark_ddl(schema) if before.written_schema or not kept else None
    else:
        ddl = old.schema if before.written_schema and not new else None
    marks = before.marks()
    expects_files = bool((kept or new) and (ddl or marks))
    return Manifest(ddl, marks, named, expects_files, was_consumed=old.was_consumed and not (kept or new))
