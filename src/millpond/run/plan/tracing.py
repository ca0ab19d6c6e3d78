"""Plans an action on empty frames, and gives the logical plan of each output."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from millpond import sql
from millpond.actions.base import Runnable, Step
from millpond.actions.keyed.keys import extended
from millpond.actions.rows.base import FrameAction
from millpond.actions.transformers.base import Described, WithOptions
from millpond.actions.transformers.sql import SQLDfsTransformer, SQLDfTransformer, is_python, substitute
from millpond.diagnostics import MillpondError, ProjectError, Text
from millpond.engines import ColumnsUnknownError, Frame, trees
from millpond.model import Unavailable
from millpond.sql.logical.operators import Clause, LogicalPlan, Operator
from millpond.sql.logical.queries import plan_input, plan_query
from millpond.sql.logical.resolving import CLOCK, stand_in
from millpond.sql.spark.analysis.calls import CLOCKS
from millpond.sql.types import STRING, Field, Schema
from millpond.stores.columns.schemas import read_schema
from millpond.stores.views import view_name

if TYPE_CHECKING:
    from millpond.actions.transformers.columns import ColumnsTransformer

PARTITION_VALUES = "partitionValues"
_TIMES = ("runStartTime", "referenceTimestamp", "attemptStartTime")
_FACTS = {
    **{name.lower(): CLOCK for name in (*_TIMES, *CLOCKS)},
    **{name.lower(): name for name in ("runId", "attemptId", "feed", "application", PARTITION_VALUES)},
}
_TOKEN = re.compile(r"%\{([^{}]*)\}")
_OPEN_STRING = re.compile(r"""\s*['"][^'"]*""")
_FILE_TRANSFER = "FileTransferAction"


@dataclass(frozen=True)
class TracedOutput:
    """How the rows of an output follow from the action's inputs."""

    plan: LogicalPlan
    has_all_operators: bool = False
    """False if a step of it could not be planned, or can be another in each run."""
    has_all_columns: bool = False
    """Whether, besides, every name in it is resolved. Only then does the plan prove anything."""


UNTRACED = TracedOutput(LogicalPlan(Operator(Clause("Python"), ()), ()))


def transformers_of(action: Runnable) -> list[Described]:
    return [block for block in action.blocks() if isinstance(block, Described)]


def runs_python(action: Runnable) -> bool:
    """Whether a transformer is the project's or another package's code."""
    return any(map(is_python, transformers_of(action)))


def facts_in(expression: Text) -> frozenset[str]:
    """What an expression over the run reads: `CLOCK`, or names such as `runId`."""
    try:
        nodes = sql.parse_expression(expression).find_all(exp.Identifier, exp.Anonymous)
    except ProjectError:
        return frozenset()
    names = (node.name.lower() for node in nodes if not node.expressions)
    return frozenset(_FACTS[name] for name in names if name in _FACTS)


def facts_read_by(action: Runnable) -> frozenset[str]:
    """What the expressions over the run in the action's transformers read."""
    return frozenset().union(*map(facts_in, _run_expressions(action)))


def input_columns(step: Step, action: Runnable, id_: str) -> Schema | None:
    """The columns of an input, as far as they are known without reading rows."""
    lake = step.lake
    try:
        store = lake.store(id_)
        if action.type == _FILE_TRANSFER:
            return Schema(tuple(Field(name, STRING) for name in store.partition_columns))
        if id_ in action.recursive_inputs:
            return lake.open(id_).columns() or read_schema(store, "schema_min", lake.pipeline)
        return store.declared_schema(lake) or step.source(id_).columns()
    except (MillpondError, OSError):
        return None


def trace(step: Step, action: Runnable, columns: Mapping[str, Schema | None]) -> dict[str, TracedOutput]:
    """Plans the action over inputs with these columns. For a keyed action, it gives the rows before its own stamps.

    Python that cannot be tried is taken to pass its rows on, so where the action `runs_python`, a plan shows what
    its queries do, but is no proof.
    """
    step = Step(step.lake, action, replace(step.context, phase="Init"), step.partition_values)
    inputs = {id_: step.engine.empty(schema) for id_, schema in columns.items()}
    try:
        outputs = _planned(step, action, inputs)
        traced = {
            frame: TracedOutput(plan_input(id_, frame.known_schema), True, frame.known_schema is not None)
            for id_, frame in inputs.items()
        }
        for frame in (frame for last in outputs.values() for frame in last.ancestry() if frame not in traced):
            traced[frame] = _traced(frame, traced)
    except (MillpondError, RecursionError):
        return {}
    return {id_: traced[frame] for id_, frame in outputs.items()}


def _run_expressions(action: Runnable) -> Iterator[Text]:
    for one in transformers_of(action):
        if isinstance(one, WithOptions):
            yield from (one.text_of("runtime_options", name) for name in one.runtime_options)
        elif columns := one.optional_setting("additional_columns", dict):
            yield from (one.text_of("additional_columns", name) for name in columns)


def _planned(step: Step, action: Runnable, inputs: Mapping[str, Frame]) -> dict[str, Frame]:
    if action.type == _FILE_TRANSFER:
        return {action.declared_outputs[0]: inputs[action.inputs[0]]}
    if not isinstance(action, FrameAction):
        return action.plan(step, inputs)
    if transformers := action.optional_setting("transformers", tuple):
        stand_ins = tuple(one if isinstance(one, Unavailable) else _AsInRun(one) for one in transformers)
        action = action.model_copy(update={"transformers": stand_ins})
    return action.transform(step, inputs, [])


def _traced(frame: Frame, traced: Mapping[Frame, TracedOutput]) -> TracedOutput:
    if not frame.query:
        return UNTRACED
    below = {name: traced[source] for name, source in frame.inputs.items()}
    plan, is_resolved = plan_query(frame.query, {name: one.plan for name, one in below.items()}, frame.origin)
    return TracedOutput(
        plan,
        all(one.has_all_operators for one in below.values()),
        is_resolved and all(one.has_all_columns for one in below.values()),
    )


class _AsInRun:
    """Stands in for a transformer, whose plan in a check may leave out what only a run has, or does."""

    def __init__(self, transformer: Any) -> None:
        self._transformer = transformer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transformer, name)

    def apply(self, step: Step, rows: Any, *name: str) -> Any:
        one = self._transformer
        if isinstance(one, SQLDfTransformer | SQLDfsTransformer):
            return _with_marked_options(step, one, rows, *name)
        from millpond.actions.transformers.columns import ColumnsTransformer
        from millpond.actions.transformers.encryption import DecryptColumnsTransformer, EncryptColumnsTransformer
        from millpond.actions.transformers.rows import DeduplicateTransformer, DfTransformerWrapperDfsTransformer

        if isinstance(one, DfTransformerWrapperDfsTransformer) and not isinstance(one.transformer, Unavailable):
            return one.model_copy(update={"transformer": _AsInRun(one.transformer)}).apply(step, rows)
        if is_python(one) and name:
            with suppress(ColumnsUnknownError):
                return one.apply(step, rows, *name)
            return rows
        if isinstance(one, ColumnsTransformer):
            rows = _with_facts(step, one, rows)
            one = one.model_copy(update={"additional_columns": {}})
        elif isinstance(one, DeduplicateTransformer) and one.ranking_expression is None:
            one = one.model_copy(update={"ranking_expression": "0 + 0"})
        result = one.apply(step, rows, *name)
        if isinstance(one, EncryptColumnsTransformer):
            return _hidden(step, result, one.encrypt_columns)
        if isinstance(one, DecryptColumnsTransformer):
            return _hidden(step, result, one.decrypt_columns)
        return result


def _hidden(step: Step, frame: Frame, columns: tuple[str, ...]) -> Frame:
    return extended(step.engine, frame, {name: stand_in(trees.cast(trees.column(name), STRING)) for name in columns})


def _with_facts(step: Step, transformer: ColumnsTransformer, frame: Frame) -> Frame:
    """Adds `additionalColumns` as expressions, in which each fact of the run is marked."""
    context = replace(step.context, phase="Exec")
    fields = {name.lower(): value for name, value in context.fields(()).items()}
    for column in transformer.additional_columns:
        value = exp.Paren(this=sql.parse_expression(transformer.text_of("additional_columns", column)))
        for node in list(value.find_all(exp.Column)):
            if (name := node.name.lower()) in fields and not node.table:
                fact = exp.Paren(this=fields[name].copy())
                node.replace(stand_in(fact, frozenset({_FACTS[name]}) - {PARTITION_VALUES}) if name in _FACTS else fact)
        frame = extended(step.engine, frame, {column: value})
    return frame


def _with_marked_options(step: Step, transformer: Any, rows: Any, *name: str) -> Any:
    """Applies a SQL transformer, and marks the literals into which facts of the run have been pasted."""
    transformer = transformer.model_copy(update={"options": {"isExec": "true", **transformer.options}})
    result = transformer.apply(step, rows, *name)
    facts = {option: facts_in(transformer.text_of("runtime_options", option)) for option in transformer.runtime_options}
    if not any(facts.values()):
        return result
    tokens = {
        **transformer.all_options(step),
        **({"inputViewName": view_name(name[0])} if name else {}),
        **{f"inputViewName_{one}": view_name(one) for one in name or rows},
    }
    if name:
        _mark_options(result, transformer.code, tokens, facts)
    else:
        for key, code in transformer.code.items():
            _mark_options(result[key], code, tokens, facts)
    return result


def _mark_options(frame: Frame, code: str, tokens: Mapping[str, str], facts: Mapping[str, frozenset[str]]) -> None:
    assert frame.query
    literals = [node for node in frame.query.tree.find_all(exp.Literal) if "end" in node.meta]
    marked: dict[int, frozenset[str]] = {}
    for match in _TOKEN.finditer(code):
        if not facts.get(match[1]):
            continue
        before = substitute(Text(code[: match.start()]), tokens).value
        holder = next((node for node in literals if _holds(node, before, tokens[match[1]])), None)
        if holder is None or isinstance(holder.parent, exp.Group | exp.Ordered):
            raise ColumnsUnknownError("an option that is pasted in as SQL may make another query in each run")
        marked[id(holder)] = marked.get(id(holder), frozenset()) | facts[match[1]]
        stand_in(holder, marked[id(holder)] - {PARTITION_VALUES})


def _holds(literal: exp.Literal, before: str, pasted: str) -> bool:
    """Whether what was pasted after some SQL lies inside a literal."""
    start: int = literal.meta["start"]
    end: int = literal.meta["end"] + 1
    if literal.parent and literal.parent.meta.get("literal"):  # `DATE '...'` has the place of its keyword.
        return bool(_OPEN_STRING.fullmatch(before[end:] + pasted)) and end <= len(before)
    return start <= len(before) and len(before) + len(pasted) <= end
