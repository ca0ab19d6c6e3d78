"""Narrows a step to the rows that an increment needs, and says how its result meets the stored rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from sqlglot import exp

from millpond.actions.step import InputSubset, Replacement, Step
from millpond.engines import Engine, Frame, trees
from millpond.run.plan.increment import IncrementPlan
from millpond.run.plan.incremental import LARGEST_SHARE, NotIncrementalError
from millpond.run.plan.staleness import OutputState
from millpond.run.unchanged import has_same_rows
from millpond.sql.logical.folding import Fold
from millpond.sql.logical.formulas import Attribute, Formula, tree_of
from millpond.sql.logical.grouping import GroupKeys
from millpond.stores.change import Change, Keys
from millpond.stores.rows.pending import distinct, matching
from millpond.stores.selection import EVERYTHING, Selection, spanning
from millpond.stores.tracking.row_changes import ChangedRows

_POSITION = "_mp_position"
_MOST_COMPARED_ROWS = 10_000
"""Up to so many new rows are compared with those that they replace, and not written if they are the same."""
_FOLDED_SHARE = 0.1


def on_changed_rows(step: Step, state: OutputState, plan: IncrementPlan, changed: Mapping[str, ChangedRows]) -> Step:
    """The step that gives one output the same rows as a rebuild. Raises `NotIncrementalError` if that is cheaper."""
    added = {id_: changed.get(id_, ChangedRows()).added for id_ in plan.appended}
    keys = None
    if plan.grouping:
        keys = _touched_keys(step, plan, plan.grouping, changed)
        rows = _rows_of_groups(step, plan.grouping, keys, added)
        stored = state.contents.row_count()
        if stored is not None and step.engine.count(keys) > LARGEST_SHARE * stored:
            raise NotIncrementalError("most of its groups have changed")
    else:
        rows = {id_: frame or _no_rows(step, id_) for id_, frame in added.items()}
    replacement = Replacement("nothing", change=partial(_change, state, plan.fold, keys))
    subsets = {id_: InputSubset(EVERYTHING, frame) for id_, frame in rows.items()}
    return replace(step, subsets=subsets, partition_values=(), replacements={state.store.id: replacement})


def _read(step: Step, id_: str, selection: Selection = EVERYTHING) -> Frame:
    if not (rows := step.source(id_).read(selection)):
        raise NotIncrementalError(f"'{id_}' has no files")
    return rows


def _no_rows(step: Step, id_: str) -> Frame:
    """A table knows its columns. Those of a folder may take all of its files to tell."""
    contents = step.source(id_)
    return step.engine.empty(contents.columns() if contents.store.can("change rows") else _read(step, id_).schema)


def keys_of(engine: Engine, rows: Frame, key: Sequence[Formula], names: Sequence[str]) -> Frame:
    return engine.select(rows, *(trees.named(tree_of(part), name) for part, name in zip(key, names, strict=True)))


def with_keys(engine: Engine, rows: Frame, key: Sequence[Formula], keys: Frame, *, keep: bool = True) -> Frame:
    """The rows whose key is among these keys or, without `keep`, all the others."""
    conditions = []
    for part, name in zip(key, keys.schema.names, strict=True):
        columns = {one: trees.column(one.source.name, "rows") for one in _input_columns(part) if one.source}
        conditions.append(trees.same(exp.Paren(this=tree_of(part, columns)), trees.column(name, "keys")))
    kind = "LEFT SEMI" if keep else "LEFT ANTI"
    query = trees.join(trees.select(rows, alias="rows"), kind, keys, "keys", trees.all_of(conditions))
    return engine.derive(query, rows, keys)


def _input_columns(formula: Formula) -> list[Attribute]:
    return [part for part in formula.parts() if isinstance(part, Attribute)]


def _lookup(step: Step, id_: str, key: Sequence[Formula], keys: Frame) -> Frame:
    """The rows of an input that have one of the keys. Files that cannot hold any are not read."""
    ranges = spanning(step.engine, keys)
    if ranges is None:
        return _no_rows(step, id_)
    parts = zip(keys.schema.names, key, strict=True)
    plain = {name: part.source.name for name, part in parts if isinstance(part, Attribute) and part.source}
    selection = Selection(ranges=[replace(one, column=plain[one.column]) for one in ranges if one.column in plain])
    return with_keys(step.engine, _read(step, id_, selection), key, keys)


def _touched_keys(step: Step, plan: IncrementPlan, grouping: GroupKeys, changed: Mapping[str, ChangedRows]) -> Frame:
    """The groups whose rows may differ, other than by rows that can be appended."""
    engine = step.engine
    pieces = []
    for id_, frames in changed.items():
        if id_ in plan.appended or not any(frames) or not (id_ in grouping.keys or id_ in grouping.links):
            continue
        rows = engine.union(list(filter(None, frames)))
        if link := grouping.links.get(id_):
            names = [f"key{position}" for position in range(len(link.lookup_key))]
            joined = engine.cache(distinct(engine, keys_of(engine, rows, link.lookup_key, names)))
            rows = _lookup(step, link.input_id, link.input_key, joined)
        pieces.append(keys_of(engine, rows, grouping.keys[link.input_id if link else id_], grouping.columns))
    if not pieces:
        id_, key = next(iter(grouping.keys.items()))
        pieces.append(keys_of(engine, _no_rows(step, id_), key, grouping.columns))
    return engine.cache(distinct(engine, engine.union(pieces)))


def _rows_of_groups(
    step: Step, grouping: GroupKeys, keys: Frame, added: Mapping[str, Frame | None]
) -> dict[str, Frame]:
    """By input, its rows in the touched groups, and those added to other groups where they can be appended."""
    if not added:
        return {id_: _lookup(step, id_, key, keys) for id_, key in grouping.keys.items()}
    engine = step.engine
    rows = {}
    for id_, new in added.items():
        key = grouping.keys[id_]
        touched = _lookup(step, id_, key, keys)
        rows[id_] = engine.union([touched, with_keys(engine, new, key, keys, keep=False)]) if new else touched
    return rows


def _change(state: OutputState, fold: Fold | None, keys: Frame | None, rows: Frame) -> Change:
    """What the rows that the query has given do to the stored ones."""
    engine = state.step.engine
    if state.contents.columns() != rows.schema:
        raise NotIncrementalError("its columns change")
    if fold is None and (keys is None or not engine.count(keys)):
        return Change(rows)
    if fold:
        rows = engine.cache(rows)
        keys = None if _folds_all(state, fold, rows) else engine.select(rows, *map(trees.column, fold.keys))
    else:
        rows = engine.materialize(rows)
    is_small = engine.count(rows) <= _MOST_COMPARED_ROWS
    stored = _stored(state, keys)
    if fold:
        rows = folded(engine, fold, engine.union([stored, rows]))
        rows = engine.cache(rows) if keys or is_small else rows
    if is_small and has_same_rows(engine, rows, stored, state.stamps):
        return Change(engine.empty(rows.schema))
    return Change(rows, Keys(keys) if keys else "everything")


def _folds_all(state: OutputState, fold: Fold, new: Frame) -> bool:
    """Whether to write the whole result again, which takes one query where finding the touched rows takes several."""
    stored = state.contents.row_count()
    count = state.step.engine.count(new)
    is_much = stored is not None and count > max(_MOST_COMPARED_ROWS, _FOLDED_SHARE * stored)
    return not fold.keys or (is_much and not state.store.partition_columns)


def _stored(state: OutputState, keys: Frame | None) -> Frame:
    """The stored rows that have these keys, or all."""
    engine = state.step.engine
    ranges = spanning(engine, keys) if keys else ()
    rows = state.contents.read(Selection(ranges=ranges or ()))
    assert rows
    if ranges is None:
        return engine.empty(rows.schema)
    return matching(engine, rows, Keys(keys)) if keys else rows


def folded(engine: Engine, fold: Fold, rows: Frame) -> Frame:
    """One row for each key."""
    keys = [trees.column(name) for name in fold.keys]
    if fold.order:
        order = exp.Order(expressions=[key.copy() for key in fold.order])
        position = exp.Window(this=trees.call("row_number"), partition_by=keys, order=order)
        numbered = engine.select(rows, exp.Star(), trees.named(position, _POSITION))
        is_first = exp.EQ(this=trees.column(_POSITION), expression=trees.literal(1))
        return engine.select(numbered, *map(trees.column, rows.schema.names), where=is_first)
    values: list[trees.Node] = []
    for name, type_ in rows.schema:
        if combiner := fold.combiners.get(name.lower()):
            values.append(trees.named(trees.cast(trees.call(combiner, trees.column(name)), type_), name))
        else:
            values.append(trees.column(name))
    query = trees.select(rows, *values)
    return engine.derive(query.group_by(*keys, copy=False) if keys else query, rows)
