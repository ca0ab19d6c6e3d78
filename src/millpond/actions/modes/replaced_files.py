"""Keeps an append from doubling its rows with a loaded file that has been corrected."""

from __future__ import annotations

import re
from collections.abc import Sequence

from millpond.actions.base import Runnable
from millpond.actions.keyed.keys import only
from millpond.actions.modes.comparison import OutputComparison, repeats_often
from millpond.actions.modes.corrections import merging_hint
from millpond.actions.step import Step, run_id_column
from millpond.diagnostics import Origin, RunError
from millpond.engines import Engine, Frame
from millpond.sql.types import Primitive
from millpond.stores.columns.evolution import conform
from millpond.stores.rows.difference import matched, unmatched
from millpond.stores.selection import Selection
from millpond.stores.store import Store
from millpond.stores.tracking.increments import FileIncrement

_FEWEST_REPEATS = 10
"""Fewer rows may be the same in two deliveries by chance."""
_DATED = re.compile(r"20\d\d\D?[01]\d\D?[0-3]\d|[0-3]\d\D[0-3]\d\D20\d\d")
"""A file whose path has a whole date is one delivery, and not the place where each of them lands."""


def guard_corrections(step: Step, action: Runnable, id_: str, files: FileIncrement, origin: Origin | None) -> None:
    """Raises for a file that seems to be a correction, and passes over one that has no news under a declared key."""
    lake = step.lake
    stores = [store for store in map(lake.store, action.declared_outputs) if store.id in step.outputs]
    appended = [store for store in stores if action.appends(store) and not run_id_column(store)]
    # To read a topic or a sink of the user's would take long, and further rights.
    appended = [one for one in appended if one.can("read rows") and (one.can("read files") or one.can("change rows"))]
    if not (files.replaced and appended) or action.recursive_inputs:
        return
    keyed = [store.id for store in appended if store.primary_key or lake.store(id_).primary_key]
    source = step.source(id_)
    for file in files.replaced:
        if not (rows := source.read(Selection(files=[file]))):
            continue
        changed = f"{file.name} of '{id_}' has changed since it was loaded"
        is_landing = not _DATED.search(file.name)
        comparison = OutputComparison(
            step, action, "", rows, input_id=id_, ignores_random=True, ignores_constants=not is_landing
        )
        found = {output: _has_news(comparison, output, is_landing=is_landing) for output in keyed}
        news = {output: has for output, has in found.items() if has is not None}
        is_stamped = not is_landing and any(comparison.is_stamped(comparison.made[output]) for output in news)
        if len(news) == len(stores) and not (any(news.values()) or is_stamped):
            files.pass_over(file)
        elif news:
            output = next(iter(news))
            owner = output if lake.store(output).primary_key else id_
            hint = f"{_hint(lake.store(output))}, and take the primaryKey from '{owner}' if keys may repeat"
            raise RunError(f"{changed}, and would double keys of '{output}'", origin, hint)
        for output in (store.id for store in appended if store.id not in keyed):
            if count := _repeated_rows(comparison, output, is_landing=is_landing):
                raise RunError(
                    f"{changed}, and would double {count:,} rows of '{output}'", origin, _hint(lake.store(output))
                )


def _hint(output: Store) -> str:
    ways = ", or ".join([*merging_hint(output), f"rebuild '{output.id}' with --full-refresh --force"])
    return f"if it is a correction, {ways}; if it is a new delivery, to be appended whole, run with --accept-changes"


def _repeated_rows(comparison: OutputComparison, output: str, *, is_landing: bool) -> int:
    """How many of the rows the output has already, if that is most of them and it has no such repeats yet. Else 0."""
    engine = comparison.engine
    contents = comparison.step.lake.open(output)
    if not contents.exists or not (stored := contents.read()):
        return 0
    whole = comparison.made[output]
    plain = [name for name, type_ in whole.schema if isinstance(type_, Primitive) and stored.schema.find(name)]
    if plain and not _shares_a_key(engine, whole, stored, plain[:1]):
        return 0
    whole = engine.materialize(whole)
    if is_landing and comparison.is_stamped(whole):
        return 0
    made = comparison.comparable(whole, stored)
    if not (names := made.schema.names) or repeats_often(engine, made, names):
        return 0
    earlier = engine.materialize(matched(engine, only(engine, stored, names), made, names))
    count = engine.count(earlier)
    is_most = (count >= _FEWEST_REPEATS or not is_landing) and 2 * count > engine.count(made)
    return count if is_most and not repeats_often(engine, earlier, names) else 0


def _has_news(comparison: OutputComparison, output: str, *, is_landing: bool) -> bool | None:
    """For rows that would double a key of the output, whether it lacks any of them. Otherwise None."""
    engine = comparison.engine
    contents = comparison.step.lake.open(output)
    if not contents.exists or not (stored := contents.read()):
        return None
    whole = comparison.made[output]
    if not _shares_a_key(engine, whole, stored, comparison.key(output, whole, stored)):
        return None
    whole = engine.materialize(whole)
    if is_landing and comparison.is_stamped(whole):
        return None
    made = comparison.comparable(whole, stored)
    if not (key := comparison.key(output, made)):
        return None
    # A label may tell one delivery from the next.
    earlier = engine.materialize(matched(engine, stored, made, [*key, *comparison.labels(made)]))
    # Where keys repeat already, they are not meant to be unique.
    if not engine.count(earlier) or repeats_often(engine, earlier, key) or repeats_often(engine, made, key):
        return None
    return bool(engine.count(comparison.not_quarantined(unmatched(engine, made, earlier, made.schema.names))))


def _shares_a_key(engine: Engine, made: Frame, stored: Frame, key: Sequence[str]) -> bool:
    """One pass over the key columns, which is all that a delivery of new keys costs."""
    if not key:
        return False
    old = only(engine, stored, key)
    new = conform(engine, only(engine, made, key), old.schema)
    return bool(engine.count(matched(engine, new, old, key)))
