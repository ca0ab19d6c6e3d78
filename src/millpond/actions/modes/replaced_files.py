"""Keeps an append from doubling its keys with a loaded file that has been corrected."""

from __future__ import annotations

from collections.abc import Sequence

from millpond.actions.base import Runnable
from millpond.actions.keyed.keys import among
from millpond.actions.modes.comparison import OutputComparison, has_repeats, matched, only
from millpond.actions.step import Step, run_id_column
from millpond.diagnostics import Origin, RunError
from millpond.engines import Engine, Frame
from millpond.stores.columns.evolution import conform
from millpond.stores.rows.difference import unmatched
from millpond.stores.selection import Selection
from millpond.stores.tracking.increments import FileIncrement


def guard_keys(step: Step, action: Runnable, id_: str, files: FileIncrement, origin: Origin | None) -> None:
    """Raises for a correction, and passes over a file with no news. Only a declared key tells these from a delivery."""
    lake = step.lake
    stores = [store for store in map(lake.store, action.declared_outputs) if store.id in step.outputs]
    appended = [store for store in stores if action.appends(store) and not run_id_column(store)]
    keyed = [store.id for store in appended if store.primary_key or lake.store(id_).primary_key]
    if not (files.replaced and keyed) or action.recursive_inputs:
        return
    source = step.source(id_)
    for file in files.replaced:
        if not (rows := source.read(Selection(files=[file]))):
            continue
        comparison = OutputComparison(step, action, "", rows, input_id=id_)
        news = {output: has for output in keyed if (has := _has_news(comparison, output)) is not None}
        if len(news) == len(stores) and not any(news.values()):
            files.pass_over(file)
        elif news:
            output = next(iter(news))
            owner = output if lake.store(output).primary_key else id_
            message = f"{file.name} of '{id_}' has changed since it was loaded, and would double keys of '{output}'"
            hint = (
                f"if it is a correction, give '{output}' a primaryKey and saveMode = Merge and run with"
                " --accept-changes, or rebuild it with --full-refresh --force; if it is a new delivery, to be"
                f" appended whole, run with --accept-changes, or take the primaryKey from '{owner}'"
            )
            raise RunError(message, origin, hint)


def _has_news(comparison: OutputComparison, output: str) -> bool | None:
    """For rows that would double a key of the output, whether it lacks any of them. Otherwise None."""
    engine = comparison.engine
    contents = comparison.step.lake.open(output)
    if not contents.exists or not (stored := contents.read()):
        return None
    whole = comparison.transformed(comparison.passed)[output]
    if not _shares_a_key(engine, whole, stored, comparison.key(output, whole, stored)):
        return None
    if comparison.is_stamped(whole := engine.materialize(whole)):
        return None
    made = comparison.comparable(whole, stored)
    if not (key := comparison.key(output, made)):
        return None
    # A label may tell one delivery from the next.
    earlier = engine.materialize(matched(engine, stored, made, [*key, *comparison.labels(made)]))
    # Where keys repeat already, they are not meant to be unique.
    if not engine.count(earlier) or has_repeats(engine, earlier, key) or has_repeats(engine, made, key):
        return None
    return bool(engine.count(comparison.not_quarantined(unmatched(engine, made, earlier, made.schema.names))))


def _shares_a_key(engine: Engine, made: Frame, stored: Frame, key: Sequence[str]) -> bool:
    """One pass over the key columns, which is all that a delivery of new keys costs."""
    if not key:
        return False
    old = only(engine, stored, key)
    new = conform(engine, only(engine, made, key), old.schema)
    return bool(engine.count(among(engine, new, old, key)))
