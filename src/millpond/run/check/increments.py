"""Finds queries that need all rows, such as a sum, in actions that read only what is new."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING, TypeGuard

from millpond.actions.base import Runnable, Step
from millpond.actions.modes.base import ExecutionMode, overwritten_partitions
from millpond.actions.step import run_id_column
from millpond.diagnostics import Diagnostic, RunError
from millpond.run.plan.clock import varying_fact
from millpond.run.plan.kinds import is_filled_by_partition
from millpond.run.plan.locality import Locality
from millpond.run.plan.tracing import TracedOutput, input_columns, trace, transformers_of
from millpond.sql.logical.formulas import Formula, OpaqueValue
from millpond.sql.logical.operators import Joining, LogicalPlan, Operator, Regrouping, RowFilter
from millpond.sql.logical.proof import column_keys, prove
from millpond.sql.types import Schema
from millpond.stores.store import Lake, Store

if TYPE_CHECKING:
    from millpond.actions.modes.partitions import PartitionDiffMode

_MOST_FILES_TO_PEEK_AT = 200
_RANKS = {"row_number", "rank", "dense_rank"}
_EXTREMES = {"min", "max"}
_PICKS = {"min_by", "max_by", "first", "last", "first_value", "last_value", "any_value"}
_SET_OPERATIONS = ("EXCEPT", "INTERSECT")


@dataclass(frozen=True)
class _Portion:
    """The inputs of which an action reads only a part in each run."""

    inputs: Sequence[str]
    partition_columns: Sequence[str] = ()
    """It reads all rows that agree in these."""
    has_whole_files: bool = False


def increments_of(step: Step, action: Runnable) -> list[str]:
    """The inputs of which the action's mode gives it only the new rows."""
    if not (mode := action.mode):
        return []
    if mode.consumes and not (action.execution_mode and action.execution_mode.reads_all):
        return [action.main_input(step.lake)]
    return mode.increments(step, action)


def is_stage(action: Runnable, output: str) -> bool:
    """Whether the output only holds an increment on its way to the mode's `alternativeOutputId`."""
    return action.mode is not None and action.mode.end_of_chain not in (None, output)


def may_read_in_part(step: Step, action: Runnable) -> bool:
    """Whether an output is computed from only some rows of an input in each run."""
    return bool(_portions(step, action))


def partial_results(step: Step, action: Runnable, columns: Mapping[str, Schema | None]) -> Iterator[Diagnostic]:
    """The places at which the action would take what is new for all rows, given the columns of its inputs."""
    if transformers_of(action) and (portions := _portions(step, action)):
        found = (
            problem
            for output, traced in trace(step, action, columns).items()
            if output in portions
            for problem in _problems(Locality(step, action, output, traced), portions[output])
        )
        yield from dict.fromkeys(found)


def refuse_partial_results(step: Step, action: Runnable) -> None:
    """Raises, before the action is staged, what `check` could not find without the columns of its inputs."""
    if not (transformers_of(action) and (portions := _portions(step, action))):
        return
    declared = {id_: step.lake.store(id_).declared_schema(step.lake) for id_ in action.inputs}
    recursive = {id_: input_columns(step, action, id_) for id_ in action.recursive_inputs}
    if all(declared.values()) or _is_row_wise(trace(step, action, declared | recursive), portions):
        return
    columns = {id_: schema or _columns_read(step, id_) for id_, schema in declared.items()}
    if problems := list(partial_results(step, action, columns | recursive)):
        raise RunError(problems)


def _is_row_wise(traced: Mapping[str, TracedOutput], portions: Mapping[str, _Portion]) -> bool:
    """Whether even a plan without columns shows that there is nothing to find, which spares looking for them."""
    return all(
        output in traced
        and traced[output].has_all_operators
        and not prove(traced[output].plan, dict.fromkeys(portion.inputs, ())).obstacles
        for output, portion in portions.items()
    )


def _columns_read(step: Step, id_: str) -> Schema | None:
    if id_ in step.subsets and (rows := step.subsets[id_].rows):
        return rows.schema
    source = step.source(id_)
    if not source.exists:
        return None
    if schema := source.quick_columns(_MOST_FILES_TO_PEEK_AT):
        return schema
    frame = step.read(source)
    return frame.schema if frame else None


def _portions(step: Step, action: Runnable) -> dict[str, _Portion]:
    """By output, what it is computed from. One that is computed from all rows is left out."""
    if not _is_usable(step.lake, action):
        return {}
    found = {id_: _portion(step, action, step.lake.store(id_)) for id_ in action.declared_outputs}
    return {id_: portion for id_, portion in found.items() if portion and portion.inputs}


def _portion(step: Step, action: Runnable, store: Store) -> _Portion | None:
    lake = step.lake
    mode = action.mode
    if mode and (increments := increments_of(step, action)):
        from millpond.actions.modes.data_frame import DataFrameIncrementalMode

        widened = () if mode.consumes else overwritten_partitions(step, action)
        return _Portion(increments, widened, has_whole_files=not isinstance(mode, DataFrameIncrementalMode))
    if mode and _compares_partitions(mode):
        if mode.select_additional_input_expression or action.takes_whole_snapshots:
            return None
        own, other = (
            lake.store(id_).partition_columns for id_ in (action.main_input(lake), mode.compared(step, action))
        )
        shared = takewhile(lambda pair: pair[0].lower() == pair[1].lower(), zip(own, other, strict=False))
        return _by_partition(step, action.filtered_inputs, [name for name, _ in shared][: mode.partition_col_nb])
    if stages := [id_ for id_ in action.inputs if _holds_increment(step, id_)]:
        return _Portion(stages)
    if not mode and action.appends(store):
        filled = [id_ for id_ in action.filtered_inputs if is_filled_by_partition(lake, id_)]
        main = action.main_input(lake)
        leading = lake.store(main if main in filled or not filled else filled[0])
        return _by_partition(step, filled, leading.partition_columns)
    return None


def _compares_partitions(mode: ExecutionMode) -> TypeGuard[PartitionDiffMode]:
    from millpond.actions.modes.partitions import PartitionDiffMode

    return isinstance(mode, PartitionDiffMode)


def _by_partition(step: Step, ids: Sequence[str], columns: Sequence[str]) -> _Portion | None:
    wanted = {name.lower() for name in columns}
    narrowed = [id_ for id_ in ids if wanted.issubset(map(str.lower, step.lake.store(id_).partition_columns))]
    return _Portion(narrowed, columns, has_whole_files=True) if columns else None


def _writers(lake: Lake, id_: str) -> list[Runnable]:
    """Those whose data objects all exist. What is wrong with the others is reported for them."""
    actions = (lake.pipeline.actions[one] for one in lake.pipeline.writers.get(id_, ()))
    return [action for action in actions if isinstance(action, Runnable) and _is_usable(lake, action)]


def _is_usable(lake: Lake, action: Runnable) -> bool:
    end = action.mode.end_of_chain if action.mode else None
    ids = (*action.inputs, *action.outputs, *filter(None, [end]))
    return bool(action.inputs) and all(isinstance(lake.pipeline.data_objects.get(id_), Store) for id_ in ids)


def _holds_increment(step: Step, id_: str) -> bool:
    return any(
        is_stage(writer, id_) and writer.replaces(step.lake.store(id_)) and increments_of(step, writer)
        for writer in _writers(step.lake, id_)
    )


def _problems(locality: Locality, portion: _Portion) -> Iterator[Diagnostic]:
    action = locality.action
    plan = locality.traced.plan
    increments = frozenset(increments_of(locality.step, action))
    if join := plan.meeting(increments):
        names = " and ".join(f"'{id_}'" for id_ in sorted(join.inputs & increments))
        message = f"'{action.id}' joins only what is new in {names}, so a new row would miss an older partner"
        hint = "list the inputs that it looks rows up in under inputIdsToIgnoreFilter"
        yield Diagnostic(message, join.clause.origin or action.origin, hint)
    elif locality.output in action.recursive_inputs and locality.output in plan.root.inputs:
        return  # It folds what is new into what is stored.
    elif locality.is_opaque:
        return
    elif locality.output in action.recursive_inputs and increments and _overwrites_earlier_rows(locality, portion):
        message = f"'{action.id}' reads only what is new, and would overwrite '{locality.output}' without reading it"
        hint = f"add its stored rows to the query, or set saveMode = Append on '{locality.output}'"
        yield Diagnostic(message, action.origin_of("recursive_input_ids"), hint)
    elif operator := _needs_all_rows(locality, portion):
        yield _partial_result(locality, portion, operator)


def _overwrites_earlier_rows(locality: Locality, portion: _Portion) -> bool:
    store = locality.step.lake.store(locality.output)
    return locality.action.replaces(store) and not portion.partition_columns and not run_id_column(store)


def _needs_all_rows(locality: Locality, portion: _Portion) -> Operator | None:
    """The first operator whose result over the new rows would be stored as if it covered all."""
    plan = locality.traced.plan
    store, writers = _destination(locality)
    key = [plan.column(name) for name in store.primary_key]
    is_keyed = any(writer.save_mode(store) == "Merge" for writer in writers)
    stamps = [one.formula for one in plan.columns if one.formula.is_uniform and varying_fact(one.formula)]
    is_appended = any(writer.appends(store) for writer in writers)
    if run_id_column(store) or any(is_appended or (is_keyed and stamp in key) for stamp in stamps):
        return None  # Each run's figures are kept apart from those of the others.

    def offending(keys: Mapping[str, Sequence[Formula]]) -> list[Operator]:
        operators = (one.operator for one in prove(plan, {**dict.fromkeys(portion.inputs, ()), **keys}).obstacles)
        suspects = [one for one in operators if _sees_several_rows(one)]
        return [one for one in suspects if not (is_keyed and _suits_key(plan, one, key, portion))]

    found = offending({})
    for keys in _whole_slices(locality, portion) if found else ():
        found = min(found, offending(keys), key=len)
    if found and locality.action.replaces(store) and _maps_partitions(locality, portion):
        return None
    return next(iter(found), None)


def _destination(locality: Locality) -> tuple[Store, Sequence[Runnable]]:
    """The data object in which the rows stay, with the actions that put them there."""
    lake = locality.step.lake
    action = locality.action
    end = action.mode.end_of_chain if action.mode else None
    if end and is_stage(action, locality.output) and action.replaces(lake.store(locality.output)):
        return lake.store(end), _writers(lake, end)
    return lake.store(locality.output), [action]


def _whole_slices(locality: Locality, portion: _Portion) -> Iterator[Mapping[str, Sequence[Formula]]]:
    """The keys of which all rows with one value are read in the same run."""
    plan = locality.traced.plan
    choices: list[Mapping[str, Sequence[str]]] = [dict.fromkeys(portion.inputs, portion.partition_columns)]
    if portion.has_whole_files:
        names = {id_: locality.step.lake.store(id_).optional_setting("filename_column", str) for id_ in portion.inputs}
        choices.append({id_: [name] for id_, name in names.items() if name})
    for columns in choices:
        keys = column_keys(plan, columns)
        if keys.keys() == plan.root.inputs.intersection(portion.inputs):
            yield keys


def _maps_partitions(locality: Locality, portion: _Portion) -> bool:
    """Whether each partition that is read makes its own, such as through a cast of its value."""
    mapping = locality.partition_mapping(portion.partition_columns) if portion.partition_columns else None
    read = locality.traced.plan.root.inputs.intersection(portion.inputs)
    return bool(mapping and len(mapping.columns) == len(portion.partition_columns) and read.issubset(mapping.inputs))


def _sees_several_rows(operator: Operator) -> bool:
    if isinstance(operator, Regrouping):
        return operator.kind != "other"
    return isinstance(operator, Joining) and operator.clause.label in _SET_OPERATIONS


def _suits_key(plan: LogicalPlan, operator: Operator, key: Sequence[Formula | None], portion: _Portion) -> bool:
    """Whether a write by key makes up for it: a later row of a key takes the place of an earlier one anyway."""
    if not isinstance(operator, Regrouping):
        return operator.clause.label == "INTERSECT" and operator.children[0].inputs.isdisjoint(portion.inputs)
    if operator.kind in ("distinct", "set operation"):
        return True
    if operator.kind == "limit" or not _groups_by(plan, operator, key):
        return False
    functions = {one.function for one in operator.results if isinstance(one, OpaqueValue)}
    if operator.kind == "window" and functions <= _RANKS:
        return _reaches(operator.results, [one for other in plan.operators for one in other.deciding])
    if operator.kind == "aggregate" and functions & _PICKS and functions <= _PICKS | _EXTREMES:
        return True
    if functions <= _EXTREMES and not _reaches(operator.results, [one.formula for one in plan.columns]):
        return True  # It only serves to pick the row that has the greatest value.
    return _recomputes_keys(operator, portion)


def _groups_by(plan: LogicalPlan, operator: Regrouping, key: Sequence[Formula | None]) -> bool:
    """Whether each of its groups lies within one value of the primary key."""
    keys = set(operator.keys)
    if isinstance(where := operator.children[0], RowFilter):  # That of a correlated subquery.
        keys.update(side for pair in where.equalities for side in pair)
    grouped = {source for one in keys for source in one.sources}
    for other in plan.operators:
        for first, second in other.equalities if isinstance(other, Joining) else ():
            if grouped & (first.sources | second.sources):
                grouped |= first.sources | second.sources
    return bool(grouped) and all(one and one.sources <= grouped for one in key)


def _recomputes_keys(operator: Regrouping, portion: _Portion) -> bool:
    """Whether it adds up rows of a lookup, for the distinct keys that are new."""
    reads_new_rows = any(source.input_id in portion.inputs for one in operator.results for source in one.sources)
    if reads_new_rows or operator.inputs.issubset(portion.inputs):
        return False
    below = LogicalPlan(operator, ()).operators
    return any(
        isinstance(one, Regrouping) and one.kind == "distinct" and one.inputs and one.inputs.issubset(portion.inputs)
        for one in below
    )


def _reaches(results: Sequence[Formula], formulas: Sequence[Formula]) -> bool:
    """Whether one of the formulas is computed from one of the results."""
    return not OpaqueValue(None, formulas).parts(through_attributes=True).isdisjoint(results)


def _partial_result(locality: Locality, portion: _Portion, operator: Operator) -> Diagnostic:
    action = locality.action
    names = " and ".join(f"'{id_}'" for id_ in sorted(operator.inputs.intersection(portion.inputs)))
    new = "the new partitions of" if portion.partition_columns else "what is new in"
    origin = operator.clause.origin or action.origin
    message = (
        f"this {operator.clause.label} sees only {new} {names},"
        f" but its result would be stored in '{locality.output}' as if it covered all rows"
    )
    return Diagnostic(message, origin, "; ".join(_ways_out(locality, portion, operator)))


def _ways_out(locality: Locality, portion: _Portion, operator: Operator) -> Iterator[str]:
    action = locality.action
    mode = action.mode
    store = locality.step.lake.store(locality.output)
    if (mode and mode.consumes) or any(_holds_increment(locality.step, id_) for id_ in portion.inputs):
        yield "append the rows as they are to a table of their own, and compute this from that table"
    else:
        changes = ["remove the executionMode"] if mode else []
        if action.optional_setting("save_mode_options", object):
            changes.append("remove the saveModeOptions")
        if not store.mode.startswith("Overwrite") and action.needs_of_outputs != "change rows":
            changes.append(f"set saveMode = Overwrite on '{store.id}'")
        yield f"to compute it from all rows, {' and '.join(changes)}"
    kind = operator.kind if isinstance(operator, Regrouping) else None
    has_keys = isinstance(operator, Regrouping) and bool(operator.keys)
    if portion.partition_columns and (kind == "window" or (kind == "aggregate" and has_keys)):
        yield f"to compute it within each partition, add {', '.join(portion.partition_columns)} to its keys"
    if action.appends(store) and kind == "distinct" and store.can("change rows") and mode:
        yield "to keep one row of each key, set saveMode = Merge with a primaryKey"
    elif action.appends(store) and not mode:
        yield "to append the whole result after each change, add executionMode.type = ProcessAllMode"
    elif action.appends(store):
        yield "for figures of each batch, add a column such as now() AS loaded_at"
