"""Tests of HOCON pipelines: fixtures are delivered over several dated loads, and the outputs are snapshot."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import Field as Setting

from millpond import hocon
from millpond.diagnostics import Diagnostic, ProjectError, RunError, suggest
from millpond.engines.choice import EngineChoice
from millpond.model import Pipeline, Settings
from millpond.model.building import Builder
from millpond.render import Tree
from millpond.run.launch import launch
from millpond.run.options import RunOptions, reference_time
from millpond.run.results import Observer, RunFailedError
from millpond.run.selector import select
from millpond.testing.cases import Case, Snapshot
from millpond.testing.scratch_lake import ScratchLake

_FIRST_DAY = datetime(2024, 1, 1, tzinfo=UTC)


class Load(Settings):
    """One run of a test."""

    time: datetime | None = None
    """Its reference time; without it, a day after the load before, or 2024-01-01."""
    inputs: Mapping[str, str] = {}
    """By data object: a file or folder beside the test, or lines of CSV or JSON. Others stay as they were."""
    keep: bool = False
    """Add these inputs to the earlier ones, in place of replacing them."""
    partition_values: tuple[Mapping[str, str], ...] = ()
    """As for `millpond run`."""
    fails: str | None = None
    """The run must fail, with this text in its message."""


class PipelineTest(Settings):
    """A `.conf` file under `tests/`."""

    loads: tuple[Load, ...] = Setting(min_length=1)
    """Run in order, on the same scratch storage."""
    feed: str | None = None
    """A feed selector; without it, everything that follows from the inputs runs."""
    outputs: tuple[str, ...] = ()
    """The data objects to snapshot after the last load; without any, all whose rows the actions write."""
    schemas: Mapping[str, str] = {}
    """By input, the DDL of fixtures for a table. Without it, their types are inferred."""
    description: str | None = None
    """What it tests."""


def cases(pipeline: Pipeline, tree: Tree, tests: str = "tests", snapshots: str = "snapshots") -> list[Case]:
    """Raises the mistakes of all test files."""
    found: list[Case] = []
    mistakes: list[Diagnostic] = []
    folder = (tree.root / tests).resolve()
    for path in sorted(folder.rglob("*.conf")):
        name = path.relative_to(folder).with_suffix("").as_posix()
        try:
            # Other files may be included by tests. A slip in `loads` must not hide one.
            is_test = path.name[0] != "." and suggest("loads", tree.document(path).keys())
            test = _Test(pipeline, tree, path) if is_test else None
        except ProjectError as error:
            mistakes += error.diagnostics
        else:
            found += [Case(name, test.origin, tree.root / snapshots / name, test.run)] if test else []
    if mistakes:
        raise ProjectError(mistakes)
    return found


class _Test:
    def __init__(self, pipeline: Pipeline, tree: Tree, path: Path) -> None:
        self._pipeline = pipeline
        self._folder = path.parent
        block = hocon.resolve([tree.document(path)], env=tree.env)
        builder = Builder(tree.root)
        self.origin = block.origin
        if not (settings := builder.build(PipelineTest, block, block.origin)) or builder.diagnostics:
            raise ProjectError(builder.diagnostics)
        self._settings = settings
        self._given = {id_ for load in settings.loads for id_ in load.inputs}
        if mistakes := list(self._unknown()):
            raise ProjectError(mistakes)
        self._actions = self._selected()
        if mistakes := list(self._out_of_reach()):
            raise ProjectError(mistakes)

    def _unknown(self) -> Iterator[Diagnostic]:
        settings = self._settings
        known = self._pipeline.data_objects
        ids = [(id_, settings.origin_of("outputs", index)) for index, id_ in enumerate(settings.outputs)]
        ids += [(id_, settings.origin_of("schemas", id_)) for id_ in settings.schemas]
        for load in settings.loads:
            for id_, fixture in load.inputs.items():
                ids.append((id_, load.origin_of("inputs", id_)))
                path = None if "\n" in fixture else (self._folder / fixture).resolve()
                if path and not (path.is_relative_to(self._pipeline.root) and path.exists()):
                    yield Diagnostic(
                        f"there is no fixture {fixture} in the project", ids[-1][1], "its path starts at the test"
                    )
        for id_, origin in ids:
            if id_ not in known:
                yield Diagnostic(f"unknown data object '{id_}'", origin, suggest(id_, known, listing="data objects"))

    def _selected(self) -> set[str]:
        """Never an action that writes an input: the fixture stands in for it."""
        pipeline = self._pipeline
        settings = self._settings
        selector = settings.feed or f"startFromDataObjectIds:{'|'.join(self._given)}"
        if settings.outputs and not settings.feed:
            selector += f",&endWithDataObjectIds:{'|'.join(settings.outputs)}"
        try:
            selected = select(pipeline, selector)
        except ProjectError as error:
            message = error.diagnostics[0].message if settings.feed else "no action leads from the inputs to an output"
            raise ProjectError(message, settings.origin_of("feed")) from None
        return {id_ for id_ in selected if self._given.isdisjoint(pipeline.actions[id_].outputs)}

    def _out_of_reach(self) -> Iterator[Diagnostic]:
        actions = [self._pipeline.actions[id_] for id_ in sorted(self._actions)]
        made = {id_ for action in actions for id_ in action.outputs}
        for action in actions:
            for id_ in sorted(set(action.inputs) - made - self._given):
                yield Diagnostic(
                    f"'{action.id}' reads '{id_}', which has no fixture", self.origin, "add it to a load's inputs"
                )
            if action.type == "CustomScriptAction":
                yield Diagnostic(
                    f"a test does not run the programs of '{action.id}'", self.origin, "give its outputs fixtures"
                )
        for id_ in sorted(set(self._settings.outputs) - made):
            yield self._settings.problem("outputs", f"no action of this test writes '{id_}'")

    def run(self) -> Iterator[Snapshot]:
        time = _FIRST_DAY - timedelta(days=1)
        with TemporaryDirectory(prefix="millpond-test-") as folder:
            scratch = ScratchLake(self._pipeline, self._actions, Path(folder).resolve())
            for number, load in enumerate(self._settings.loads, 1):
                time = reference_time(load.time or time + timedelta(days=1))
                for id_, fixture in load.inputs.items():
                    path = (
                        self._folder / fixture if "\n" not in fixture else _written_out(fixture, Path(folder), number)
                    )
                    scratch.deliver(
                        id_, path, self._settings.schemas.get(id_), load.origin_of("inputs", id_), keep=load.keep
                    )
                _run(scratch, load, number, time)
            with scratch.workspace.lake(time, EngineChoice()) as lake:
                written = (id_ for id_ in sorted(lake.pipeline.writers) if lake.store(id_).can("read rows"))
                for id_ in self._settings.outputs or written:
                    contents = lake.open(id_)
                    if contents.exists and contents.store.can("read rows") and (frame := contents.read()):
                        yield Snapshot.of_rows(id_, frame.schema, lake.engine.to_arrow(frame).read_all().to_pylist())
                    elif self._settings.outputs:
                        raise RunError(f"'{id_}' has no rows to snapshot", self._settings.origin_of("outputs"))


def _written_out(text: str, folder: Path, number: int) -> Path:
    lines = [line.strip() for line in text.strip().splitlines()]
    path = folder / f"load-{number}.{'json' if text.lstrip()[:1] in '{[' else 'csv'}"
    path.write_text("\n".join(lines) + "\n", "utf-8")
    return path


def _run(scratch: ScratchLake, load: Load, number: int, time: datetime) -> None:
    try:
        launch(scratch.workspace, RunOptions(reference_time=time, partition_values=load.partition_values), Observer())
    except (RunFailedError, ProjectError) as error:
        if load.fails is None or not any(load.fails in found.message for found in error.diagnostics):
            raise RunError([Diagnostic(f"load {number} failed", load.origin), *error.diagnostics]) from error
    else:
        if load.fails is not None:
            raise RunError(f"load {number} was to fail, but succeeded", load.origin_of("fails"))
