"""Conditions that users put on an action: whether to run it, and whether its metrics fail it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from millpond.actions.context import constants, partition_list, plan, string_map
from millpond.actions.step import Step
from millpond.diagnostics import Diagnostic, ProjectError, RunError, Text, suggest
from millpond.engines import Frame, trees
from millpond.model import Settings
from millpond.sql.types import BOOLEAN, STRING
from millpond.stores.selection import PartitionValues
from millpond.stores.views import view_name

_NAMED_INPUT = re.compile(r"""inputSubFeeds\s*(?:\.\s*(\w+)|\.\s*`([^`]+)`|\[\s*['"]([^'"]+)['"]\s*\])""", re.I)


class Condition(Settings):
    """A Spark SQL expression that is true or false."""

    expression: str
    """The expression. Null counts as false."""
    description: str | None = None
    """What it means, for messages."""


class SubFeed(NamedTuple):
    """What a run has done to one of an action's inputs. Conditions see it in `inputSubFeeds`."""

    is_skipped: bool = False
    is_start: bool = True
    """No action of this run writes it."""
    partition_values: Sequence[PartitionValues] = ()
    measures: Mapping[str, Any] = {}


def holds(step: Step, expression: Text, rows: Frame) -> list[bool]:
    """Evaluates a condition for each row. While checking, it is only planned, and the list is empty."""
    engine = step.lake.embedded
    frame = plan(engine, expression, rows)
    if (type_ := frame.schema.fields[0].type) != BOOLEAN:
        raise ProjectError(f"this condition is {type_}, not true or false", expression.locate(0))
    return [] if step.context.phase == "Init" else [bool(value) for (value,) in engine.rows(frame)]


def is_true(step: Step, expression: Text, fields: Mapping[str, trees.Node]) -> bool:
    everything = {**step.context.fields(step.partition_values), **fields}
    return any(holds(step, expression, constants(step.lake.embedded, everything)))


def may_run(step: Step, condition: Condition, sub_feeds: Mapping[str, SubFeed]) -> bool:
    """Evaluates an action's `executionCondition`."""
    feeds = {name: sub_feed for id_, sub_feed in sub_feeds.items() for name in (id_, id_.replace("-", "_"))}
    entries = (node for name, one in (feeds or {"": SubFeed()}).items() for node in (trees.literal(name), _feed(one)))
    return is_true(step, condition.text_of("expression"), {"inputSubFeeds": trees.call("map", *entries)})


def _feed(sub_feed: SubFeed) -> trees.Node:
    return trees.struct(
        {
            "isSkipped": trees.literal(sub_feed.is_skipped),
            "isDAGStart": trees.literal(sub_feed.is_start),
            "partitionValues": partition_list(sub_feed.partition_values),
            "metrics": string_map({key: _text(value) for key, value in sub_feed.measures.items()}),
        }
    )


def unknown_inputs(condition: Condition, inputs: Sequence[str]) -> Iterator[Diagnostic]:
    """Finds misspelled inputs in a condition, which would be null and skip the action for ever."""
    text = condition.text_of("expression")
    for match in _NAMED_INPUT.finditer(text.value):
        name = match[match.lastindex or 0]
        if not any(name in (id_, id_.replace("-", "_")) for id_ in inputs):
            hint = suggest(name, map(view_name, inputs) if match[1] else inputs, listing="the inputs are")
            yield Diagnostic(f"'{name}' is not an input of this action", text.locate(match.start()), hint)


def check_metrics(step: Step, condition: Text, measures: Mapping[str, Mapping[str, Any]], *, skipped: bool) -> None:
    """Raises if the condition holds for one of the metrics."""
    metrics = [
        (id_, key, _text(value))
        for id_ in step.outputs
        for key, value in {**measures.get(id_, {}), "skipped": skipped}.items()
    ]
    rows = table(step, [dict(zip(("dataObjectId", "key", "value"), map(_string, one), strict=True)) for one in metrics])
    if failed := [one for one, is_bad in zip(metrics, holds(step, condition, rows), strict=False) if is_bad]:
        found = ", ".join(f"{key} = {value} of '{id_}'" for id_, key, value in failed)
        raise RunError(f"metricsFailCondition holds for {found}; nothing was published", condition.locate(0))


def table(step: Step, rows: Sequence[Mapping[str, trees.Node]]) -> Frame:
    """Constants as rows, in their order."""
    engine = step.lake.embedded
    array = constants(engine, {"items": trees.call("array", *map(trees.struct, rows))})
    return engine.select(array, trees.call("inline", trees.column("items")))


def _string(text: str | None) -> trees.Node:
    return trees.cast(trees.literal(text), STRING)


def _text(value: Any) -> str | None:
    if value is None:
        return None
    return str(value).lower() if isinstance(value, bool) else str(value)
