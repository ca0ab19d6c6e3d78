"""Finds rows that have changed in place since an append took them. To take them again would double them."""

from __future__ import annotations

from collections.abc import Iterator

from millpond.actions.keyed.keys import only
from millpond.actions.lake_action import LakeAction
from millpond.actions.modes.comparison import OutputComparison, matched
from millpond.diagnostics import Diagnostic, Origin
from millpond.engines import Frame, trees
from millpond.stores.rows.difference import unmatched
from millpond.stores.store import Lake


def count_corrections(comparison: OutputComparison, output: str, *, is_sure: bool) -> int:
    """How many of the comparison's rows the output has in another state.

    Unless one of them `is_sure` to have changed, a difference may as well come from a lookup, an edit or an added
    column. So then a stored null does not count, nor a lookup's column, nor a computed one that differs in most rows.
    """
    engine = comparison.engine
    if not (stored := comparison.stored(output)):
        return 0
    made = comparison.transformed(comparison.passed)[output]
    made = comparison.comparable(comparison.unexpired(output, made), stored)
    if not (names := made.schema.names):
        return 0
    differing = engine.materialize(comparison.not_quarantined(unmatched(engine, made, stored, names)))
    if is_sure or not engine.count(differing):
        return engine.count(differing)
    if not (key := comparison.key(output, made)):
        return 0
    earlier = engine.materialize(matched(engine, only(engine, stored, names), differing, key))
    copies = {name for column in comparison.passed.schema.names for name in comparison.copies(output, column)}

    def with_other_value(name: str) -> Frame:
        filled = engine.select(earlier, where=trees.not_(trees.is_null(trees.column(name))))
        return only(engine, unmatched(engine, matched(engine, differing, filled, key), earlier, [*key, name]), key)

    sources = comparison.sources(output)
    own = {name: with_other_value(name) for name in names if None not in sources[name.lower()]}
    most = engine.count(made) / 2
    found = [keys for name, keys in own.items() if name.lower() in copies or engine.count(keys) <= most]
    return engine.count(matched(engine, differing, engine.union(found), key)) if found else 0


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
