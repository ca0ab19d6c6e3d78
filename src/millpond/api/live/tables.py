"""Computes the tables of scripts in scratch storage, and again those that new input concerns."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

from millpond.actions.context import RunContext
from millpond.actions.step import Step
from millpond.diagnostics import MillpondError, ProjectError
from millpond.engines import Frame
from millpond.engines.engine import WriteOptions
from millpond.model import Pipeline
from millpond.model.graph import reachable
from millpond.sql.types import Schema
from millpond.sqrl.actions import ScriptAction
from millpond.stores.lake import Lake
from millpond.stores.selection import EVERYTHING, Selection
from millpond.stores.store import Contents


class FrameContents(Contents):
    """A frame that stands in for the stored contents of a data object."""

    def __init__(self, lake: Lake, id_: str, frame: Frame) -> None:
        super().__init__(lake.store(id_), lake)
        self._frame = frame

    @property
    def exists(self) -> bool:
        return True

    def columns(self) -> Schema:
        return self._frame.schema

    def read(self, selection: Selection = EVERYTHING) -> Frame:
        return self._frame


def upstream(pipeline: Pipeline, ids: Iterable[str]) -> set[str]:
    """The actions that data objects are made by."""
    return set(reachable((action for id_ in ids for action in pipeline.writers.get(id_, ())), pipeline.predecessors))


def script_actions(pipeline: Pipeline, ids: Iterable[str]) -> list[ScriptAction]:
    """In order, those that lead to these data objects. Any other data object is read as it is stored."""
    own = {id_: action for id_, action in pipeline.actions.items() if isinstance(action, ScriptAction)}
    return [own[action.id] for action in pipeline.in_order(upstream(replace(pipeline, actions=dict(own)), ids))]


class ServedTables:
    """The tables of scripts that a server or a test answers from. They are never published to the lake."""

    def __init__(self, lake: Lake, served: Mapping[str, Schema]) -> None:
        self._lake = lake
        self._served = served
        self._actions = script_actions(lake.pipeline, served)
        read = {*served, *(id_ for action in self._actions for id_ in action.inputs)}
        self.inputs = read - {action.output_id for action in self._actions}
        self._folders: dict[str, Path] = {}

    @contextmanager
    def refreshed(self, changed: Collection[str], given: Mapping[str, Contents] = {}) -> Iterator[dict[str, Frame]]:
        """The served data objects that follow from changed inputs, some of which may be `given` as they will be.

        The first call computes all. If it fails, or the block does, every table stays as it was.
        """
        lake = self._lake
        kept = dict(self._lake.stand_ins)
        folders = dict(self._folders)
        made: dict[str, Path] = {}
        try:
            # Each input is opened once, so that all tables see one version of it.
            lake.stand_ins |= {id_: given.get(id_) or lake.open(id_) for id_ in self.inputs.intersection(changed)}
            stale = self._compute(set(changed), made)
            served = ((id_, schema) for id_, schema in self._served.items() if id_ in stale)
            yield {id_: lake.read(lake.open(id_)) or lake.engine.empty(schema) for id_, schema in served}
            kept |= {id_: lake.stand_ins[id_] for id_ in made}
            self._folders |= made
        finally:
            lake.stand_ins = kept
            for folder in {*folders.values(), *made.values()} - set(self._folders.values()):
                shutil.rmtree(folder)

    def _compute(self, stale: set[str], made: dict[str, Path]) -> set[str]:
        for action in self._actions:
            if (id_ := action.output_id) not in self._folders or not stale.isdisjoint(action.inputs):
                made[id_] = self._lake.scratch.root() / uuid4().hex
                made[id_].mkdir()
                try:
                    self._materialize(id_, self._rows(action), made[id_])
                except MillpondError as error:
                    placed = (replace(found, origin=found.origin or action.origin) for found in error.diagnostics)
                    raise type(error)(placed) from error
                stale.add(id_)
        return stale

    def _rows(self, action: ScriptAction) -> Frame:
        """Evaluates the action as a run does, with the checks on its inputs. Quarantined rows are left out."""
        step = Step(self._lake, action, RunContext(self._lake.now))
        needed = self._lake.pipeline.needs(action)
        mistakes = [found for element in needed for block in element.blocks() for found in block.lacks()]
        if mistakes:
            raise ProjectError(mistakes)
        evaluation = action.evaluate(step)
        assert evaluation  # A script reads an input without files as an empty table.
        for warning in evaluation.warnings:
            logging.getLogger(__name__).warning("%s", warning)
        return evaluation.outputs[action.output_id]

    def _materialize(self, id_: str, rows: Frame, folder: Path) -> None:
        engine = self._lake.engine
        files = [str(file.path) for file in engine.write(rows, folder, WriteOptions(compression="lz4"))]
        kept = engine.read_parquet(files, rows.schema) if files else engine.empty(rows.schema)
        self._lake.stand_ins[id_] = FrameContents(self._lake, id_, kept)
