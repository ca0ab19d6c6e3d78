"""Finds rows that have changed in place since an append took them. To take them again would double them."""

from __future__ import annotations

from collections.abc import Iterator

from millpond.actions.keyed.keys import only
from millpond.actions.lake_action import LakeAction
from millpond.actions.modes.comparison import OutputComparison, matched
from millpond.diagnostics import Diagnostic, Origin
from millpond.engines import Engine, Frame, trees
from millpond.stores.rows.difference import unmatched
from millpond.stores.store import Lake, Store


def count_corrections(comparison: OutputComparison, output: str, *, is_sure: bool, only_stored: bool = False) -> int:
    """How many of the comparison's rows the output has in another state, or else lacks, unless `only_stored`.

    Unless one of them `is_sure` to have changed, a difference may as well come from a lookup, an edit or a new column.
    """
    engine = comparison.engine
    if not comparison.step.lake.store(output).can("read rows"):
        return engine.count(comparison.passed) if is_sure and not only_stored else 0
    if not (stored := comparison.stored(output)):
        return 0
    made = comparison.made[output]
    made = comparison.comparable(comparison.unexpired(output, made), stored)
    if not (names := made.schema.names):
        return 0
    stored = only(engine, stored, names)
    differing = engine.materialize(comparison.not_quarantined(unmatched(engine, made, stored, names)))
    if not (count := engine.count(differing)) or (is_sure and not only_stored):
        return count
    if not (identity := comparison.identity(output, made)):
        return 0
    differing = matched(engine, differing, stored, identity)
    if is_sure:
        return engine.count(differing)
    found = list(_changed_values(comparison, output, made, stored))
    return engine.count(matched(engine, differing, engine.union(found), identity)) if found else 0


def _changed_values(comparison: OutputComparison, output: str, made: Frame, every: Frame) -> Iterator[Frame]:
    """Column by column, the identities of the rows whose difference no lookup, edit or new column explains."""
    engine = comparison.engine
    identity = comparison.identity(output, made)
    stored = engine.materialize(matched(engine, every, made, identity))
    made = engine.materialize(matched(engine, made, stored, identity))
    lookups = comparison.lookup_columns(output)
    for name in (name for name in made.schema.names if name.lower() not in lookups):
        differing = engine.materialize(only(engine, unmatched(engine, made, stored, [*identity, name]), identity))
        if not engine.count(differing):
            continue
        # A column that was added is null in all the rows from before its first value.
        is_filled = trees.not_(trees.is_null(trees.column(name)))
        order = trees.column(identity[-1])
        [(first,)] = engine.rows(engine.select(every, trees.call("min", order), where=is_filled))
        earlier = engine.select(stored, where=None if first is None else order.copy() < trees.literal(first))
        if _is_most(engine, matched(engine, differing, earlier, identity), earlier):
            differing = unmatched(engine, differing, earlier, identity)
        columns = comparison.passed.schema.names
        is_copy = any(name.lower() in comparison.copies(output, column) for column in columns)
        if is_copy or not _is_most(engine, differing, stored):
            yield differing


def _is_most(engine: Engine, part: Frame, whole: Frame) -> bool:
    return 2 * engine.count(part) > engine.count(whole)


def merging_hint(store: Store, *, has_versions: bool = False) -> list[str]:
    """The way out by a merge, if the store has it. `has_versions` says that a row may be there with several times."""
    if not store.can("change rows"):
        return []
    key = "a primaryKey that its rows do not repeat, such as the id and the time," if has_versions else "a primaryKey"
    return [f"give '{store.id}' {key} and saveMode = Merge and run with --accept-changes"]


def outputs_beside_an_append(lake: Lake, action: LakeAction) -> list[str]:
    """Those that could take a correction, but are given the same rows as an output that cannot."""
    others = [id_ for id_ in action.declared_outputs if not action.appends(lake.store(id_))]
    return others if len(others) < len(action.declared_outputs) else []


def check_ignoring(lake: Lake, action: LakeAction, origin: Origin | None) -> Iterator[Diagnostic]:
    """The mistakes of a mode that has `ignoreCorrections`."""
    for id_ in outputs_beside_an_append(lake, action):
        yield Diagnostic(f"'{id_}' is not appended to, and would miss corrections too", origin, own_action_hint(id_))


def own_action_hint(id_: str) -> str:
    return f"write '{id_}' in an action of its own"
