"""Reads what the served tables are made from: sources, logs and data objects of the configuration."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from sqlglot import exp

from millpond.actions.context import RunContext
from millpond.actions.step import Step
from millpond.diagnostics import MillpondError, Origin, ProjectError
from millpond.engines import Frame
from millpond.model import Pipeline
from millpond.model.graph import reachable
from millpond.sql.types import Schema
from millpond.sqrl.actions import Plan, ScriptAction
from millpond.sqrl.logs import IntakeAction
from millpond.stores.selection import EVERYTHING, Selection
from millpond.stores.store import Contents, Lake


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


def script_actions(pipeline: Pipeline, ids: Iterable[str], *, with_intakes: bool = False) -> list[ScriptAction]:
    """In order, those that lead to these data objects. Any other data object is read as it is stored."""
    own = {
        id_: action
        for id_, action in pipeline.actions.items()
        if isinstance(action, ScriptAction) and (with_intakes or not isinstance(action, IntakeAction))
    }
    return [own[action.id] for action in pipeline.in_order(upstream(replace(pipeline, actions=dict(own)), ids))]


def reading_action(reader: ScriptAction, id_: str) -> ScriptAction:
    """An action that gives just one input of another, as that one gets it: checked, and less quarantined rows."""
    everything = exp.select("*").from_(exp.table_(id_.lower(), quoted=True))
    plan = Plan({"": everything}, {id_: reader.query.columns[id_]}, definition=())
    return reader.model_copy(update={"input_ids": (id_,), "query": plan})


def evaluated(lake: Lake, action: ScriptAction) -> Frame:
    """Evaluates the action as a run does, with the checks on its inputs."""
    needed = lake.pipeline.needs(action)
    if mistakes := [found for element in needed for block in element.blocks() for found in block.lacks()]:
        raise ProjectError(mistakes)
    evaluation = action.evaluate(Step(lake, action, RunContext(lake.now)))
    assert evaluation  # A script reads an input without files as an empty table.
    for warning in evaluation.warnings:
        logging.getLogger(__name__).warning("%s", warning)
    return evaluation.outputs[action.output_id]


@contextmanager
def blamed_on(origin: Origin | None) -> Iterator[None]:
    """Gives this place to the failures that have none."""
    try:
        yield
    except MillpondError as error:
        raise type(error)(replace(found, origin=found.origin or origin) for found in error.diagnostics) from error
