"""What an output makes of the clock and of the run's id: stamps, or rows that differ from run to run."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from millpond.actions.base import Runnable
from millpond.run.plan.tracing import facts_read_by, transformers_of
from millpond.sql.logical.formulas import Formula, RunFact
from millpond.sql.logical.operators import LogicalPlan, Regrouping
from millpond.sql.logical.resolving import CLOCK
from millpond.stores.store import Store

_VARYING = {CLOCK: "the clock", "runId": "the run's id", "attemptId": "the attempt's id"}
_CLOCK_CALL = re.compile(
    r"\b(current_date|current_timestamp|localtimestamp)\b|\b(now|curdate|unix_timestamp)\s*\(\s*\)", re.IGNORECASE
)


class ClockUse(NamedTuple):
    """How an output depends on the clock and on the run."""

    stamps: frozenset[str] = frozenset()
    reason_for_every_run: str | None = None
    is_dated_by_run: bool = False


def clock_use(plan: LogicalPlan, action: Runnable, store: Store) -> ClockUse:
    """Follows each reading of the clock and of the run through a plan in which all columns are known."""
    reasons = []
    used = set[RunFact]()
    for formula, reason in _uses(plan, store):
        if fact := varying_fact(formula):
            reasons.append(reason.replace("{}", fact))
            used |= formula.facts
    stamps = {name: one for name, one, *_ in plan.columns if one.facts and one.is_uniform and not one.facts & used}
    if action.appends(store):
        for name, formula, *_ in plan.columns:
            if fact := varying_fact(formula):
                reasons.append(f"it appends {fact} in its column '{name}'")
    return ClockUse(frozenset(stamps), next(iter(reasons), None), _is_dated(plan, store))


def suspected_clock_use(action: Runnable, store: Store, plan: LogicalPlan) -> ClockUse:
    """Where the plan has gaps, any mention of the clock or the run's id counts as a use."""
    facts = set(facts_read_by(action))
    formulas = [one for operator in plan.operators for one in operator.deciding]
    formulas += [column.formula for column in plan.columns]
    facts.update(name for one in formulas for fact in one.facts for name in fact.names)
    texts = (value for one in transformers_of(action) for block in one.blocks() for value in block.held_values())
    if any(isinstance(text, str) and _CLOCK_CALL.search(text) for text in texts):
        facts.add(CLOCK)
    if not (fact := _named(facts)):
        return ClockUse()
    return ClockUse(reason_for_every_run=f"it uses {fact}", is_dated_by_run=bool(store.partition_columns))


def varying_fact(formula: Formula) -> str | None:
    """Words for a fact that the formula depends on, and that differs from run to run."""
    return _named(name for fact in formula.facts for name in fact.names)


def _named(facts: Iterable[str]) -> str | None:
    names = set(facts)
    return next((words for name, words in _VARYING.items() if name in names), None)


def _uses(plan: LogicalPlan, store: Store) -> Iterator[tuple[Formula, str]]:
    """The formulas in which a fact of the run would be more than a stamp, each with the reason."""
    for name in store.partition_columns:
        if formula := plan.column(name):
            yield formula, f"its partition column '{name}' comes from {{}}"
    for name in store.primary_key:
        if formula := plan.column(name):
            yield formula, f"its key column '{name}' comes from {{}}"
    for operator in plan.operators:
        verb = "groups or orders" if isinstance(operator, Regrouping) else "filters"
        yield from ((formula, f"it {verb} by {{}}") for formula in operator.deciding)
    for name, formula, *_ in plan.columns:
        if not formula.is_plain:
            yield formula, f"its column '{name}' is computed from {{}}"


def _is_dated(plan: LogicalPlan, store: Store) -> bool:
    partitions = list(filter(None, map(plan.column, store.partition_columns)))
    if any(map(varying_fact, partitions)):
        return True
    sources = {source.name for formula in partitions for source in formula.sources}
    conditions = (formula for operator in plan.operators for formula in operator.deciding if varying_fact(formula))
    # A join on the date compares the clock alone, so a condition with no column counts too.
    return bool(partitions) and any(
        not one.sources or any(source.name in sources for source in one.sources) for one in conditions
    )
