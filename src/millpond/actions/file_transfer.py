"""Moves files as they are."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from typing import ClassVar

from millpond.actions.base import Runnable, StagedOutputs, Step
from millpond.actions.only_copies import refuse_losing_files
from millpond.actions.rows import saving
from millpond.actions.step import RUN_ID
from millpond.diagnostics import DataError, Diagnostic
from millpond.engines import Frame
from millpond.stores.change import LooseFile
from millpond.stores.files.arrivals import has_temporary_name
from millpond.stores.files.base import FileStore
from millpond.stores.files.reader import FolderReader
from millpond.stores.files.writes import StagedFiles
from millpond.stores.store import Ability, Lake, Store


class FileTransferAction(Runnable):
    """Copies files byte for byte. The output changes only once all of them have arrived."""

    ignored_settings = "input_id output_id max_parallelism break_file_ref_lineage"
    needs_of_inputs: ClassVar[Ability] = "read files"
    needs_of_outputs: ClassVar[Ability] = "write files"

    input_id: str
    """The data object to take files from."""
    output_id: str
    """The data object to put them in."""
    overwrite: bool = True
    """Whether, under `Append`, a file may replace one of its name. To replace an only copy, it has to be set."""
    filename_extractor_regex: str | None = None
    """Its group, or else its whole match, becomes the file's name."""
    max_parallelism: int | None = None
    """Accepted; files are copied in turn."""
    break_file_ref_lineage: bool = False
    """Accepted; an action always reads what is stored."""

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        try:
            re.compile(self.filename_extractor_regex or "")
        except re.error as error:
            yield self.problem("filename_extractor_regex", f"this is no regular expression: {error}")

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        source = lake.store(self.input_id)
        target = lake.store(self.output_id)
        for name in set(target.partition_columns) - {*source.partition_columns, RUN_ID}:
            yield self.problem("output_id", f"'{target.id}' is partitioned by '{name}', but '{source.id}' is not")

    def plan(self, step: Step, inputs: Mapping[str, Frame]) -> dict[str, Frame]:
        if isinstance(output := step.lake.pipeline.data_objects.get(self.output_id), Store):
            saving.check_output(step, output, output.mode)
        stores = [step.lake.pipeline.data_objects.get(id_) for id_ in (self.input_id, self.output_id)]
        source, target = (
            store and store.model_dump(exclude={"id", "path", "metadata", "save_mode"}) for store in stores
        )
        is_read_alike = source == target
        return {self.output_id: inputs[self.input_id] if is_read_alike else step.engine.empty(None)}

    def stage(self, step: Step) -> StagedOutputs | None:
        source = step.source(self.input_id)
        target = step.lake.open(self.output_id)
        if saving.is_ignored(step, target):
            return StagedOutputs({self.output_id: saving.SkippedWrite(target)}, {"files": 0})
        step.lake.require(source)
        files = [
            file._replace(
                name=self._name(file, target.store), partition={RUN_ID: str(step.context.run_id), **file.partition}
            )
            for file in source.fetch(step.selection(self.input_id))
        ]
        if not files and self.input_id not in step.subsets:
            return None
        size = sum(file.path.stat().st_size for file in files)
        staged = target.stage_files(files, saving.replaces(step, target.store), overwrite=self.overwrite)
        is_decided = "overwrite" in self.model_fields_set
        if not is_decided and isinstance(source, FolderReader) and isinstance(staged, StagedFiles):
            refuse_losing_files(step, source, staged)
        return StagedOutputs(
            {self.output_id: staged},
            {"files": len(files)},
            {self.output_id: {"files_written": len(files), "bytes_written": size}},
        )

    def _name(self, file: LooseFile, target: Store) -> str:
        name = file.name
        pattern = target.name_pattern if isinstance(target, FileStore) else "*"
        if self.filename_extractor_regex and (match := re.search(self.filename_extractor_regex, name)):
            name = match[min(match.re.groups, 1)] or ""
        if not fnmatch(name.lower(), pattern.lower()):
            name += pattern.replace("*", "")
        if file.page is not None:
            stem, dot, extension = name.partition(".")
            name = f"{stem}-{file.page}{dot}{extension}"
        if name[:1] in ("", ".", "_") or (has_temporary_name(name) and not has_temporary_name(pattern)):
            raise DataError(f"{file.name} would become '{name}', a name that readers pass over", self.origin)
        return name
