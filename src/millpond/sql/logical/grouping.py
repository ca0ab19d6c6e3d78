"""Finds the columns of an output whose values a query keeps apart, so that only some of them need computing again."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from millpond.sql.logical.formulas import Formula, InputColumn, has_exact_equality
from millpond.sql.logical.keys import KeyFinder
from millpond.sql.logical.operators import InputScan, Joining, LogicalPlan, Operator, Regrouping
from millpond.sql.logical.proof import prove, prove_for_most

_MOST_COLUMNS_TRIED = 24
_MOST_KEY_COLUMNS = 4


class LookupLink(NamedTuple):
    """A join through which a row of a lookup affects only those rows of another input that have its key."""

    lookup_key: Sequence[Formula]
    input_id: str
    input_key: Sequence[Formula]


class GroupKeys(NamedTuple):
    """Columns of an output whose rows with one value depend only on the input rows with that key."""

    columns: Sequence[str]
    keys: Mapping[str, Sequence[Formula]]
    """By input, the formulas over one of its rows that give `columns`. All other inputs are read whole."""
    links: Mapping[str, LookupLink]
    """By each changed input that has no such key, how it reaches one that has."""


def grouping_of(plan: LogicalPlan, changed: Collection[str], preferred: Collection[InputColumn]) -> GroupKeys | None:
    """A grouping that follows all the changed inputs. `preferred` columns, such as primary keys, are tried first."""
    if found := _keyed(plan, frozenset(changed), preferred):
        return GroupKeys(*found, {})
    links = {id_: link for id_ in changed if (link := _link(plan, id_))}
    followed = frozenset(links[id_].input_id if id_ in links else id_ for id_ in changed)
    if not links or not followed.isdisjoint(links):
        return None
    found = _keyed(plan, followed, preferred, whole=links)
    return GroupKeys(*found, links) if found else None


def _keyed(
    plan: LogicalPlan, needed: frozenset[str], preferred: Collection[InputColumn], whole: Collection[str] = ()
) -> tuple[list[str], dict[str, list[Formula]]] | None:
    """Takes one column after another, as long as the proof holds for the needed inputs."""
    finders = {id_: finder for id_, finder in _finders(plan).items() if id_ not in whole}
    columns: list[str] = []
    keys: dict[str, list[Formula]] = {id_: [] for id_ in finders}
    for name, parts in islice(_candidates(plan, finders, needed, preferred), _MOST_COLUMNS_TRIED):
        longer = {id_: [*key, parts[id_]] for id_, key in keys.items() if id_ in parts}
        if proven := _proven(plan, [*columns, name], longer, needed):
            columns.append(name)
            keys = proven
        if len(columns) == _MOST_KEY_COLUMNS:
            break
    return (columns, keys) if columns else None


def _finders(plan: LogicalPlan) -> dict[str, KeyFinder]:
    scans = (operator for operator in plan.operators if isinstance(operator, InputScan))
    return {scan.input_id: KeyFinder(plan, scan.input_id, scan.columns) for scan in scans}


def _candidates(
    plan: LogicalPlan, finders: Mapping[str, KeyFinder], needed: frozenset[str], preferred: Collection[InputColumn]
) -> Iterator[tuple[str, dict[str, Formula]]]:
    """The columns that seem to follow from a row of each needed input, the most promising first."""
    regroupings = [operator for operator in plan.operators if isinstance(operator, Regrouping)]
    group_keys = frozenset[InputColumn]().union(*(key.sources for one in regroupings for key in one.keys))
    joins = [operator for operator in plan.operators if isinstance(operator, Joining)]
    join_keys = frozenset[InputColumn]().union(*(a.sources | b.sources for one in joins for a, b in one.equalities))

    def rank(formula: Formula) -> list[bool]:
        return [formula.sources.isdisjoint(favoured) for favoured in (group_keys, preferred, join_keys)]

    for name, formula, *_ in sorted(plan.columns, key=lambda column: rank(column.formula)):
        if has_exact_equality(formula.type):
            proposed = {id_: finder.key_for(formula) for id_, finder in finders.items()}
            parts = {id_: key for id_, key in proposed.items() if key and key.sources and key.type == formula.type}
            if needed <= parts.keys():
                yield name, parts


def _proven(
    plan: LogicalPlan, columns: Sequence[str], keys: Mapping[str, list[Formula]], needed: frozenset[str]
) -> dict[str, list[Formula]] | None:
    """The keys of as many inputs as can be cut by them, if the needed ones are among these."""
    for tried in (keys, {id_: keys[id_] for id_ in needed}):
        proof = prove_for_most(plan, tried)
        if proof.is_volatile or not needed <= proof.inputs:
            continue
        if all(plan.column(name) in carriers for name, carriers in zip(columns, proof.carriers, strict=True)):
            return {id_: keys[id_] for id_ in sorted(proof.inputs)}
    return None


def _link(plan: LogicalPlan, lookup: str) -> LookupLink | None:
    for join in plan.operators:
        if not isinstance(join, Joining):
            continue
        sides = {"inner": (1, 0), "left": (1,), "semi": (1,), "anti": (1,), "right": (0,)}.get(join.kind, ())
        for side in sides:
            if lookup in join.children[side].inputs and not _is_read_elsewhere(plan, lookup, join, side):
                return _link_through(join, join.children[side], lookup, join.children[1 - side])
    return None


def _is_read_elsewhere(plan: LogicalPlan, input_id: str, join: Joining, side: int) -> bool:
    pending = [plan.root]
    seen = set(pending)
    while pending:
        operator = pending.pop()
        if isinstance(operator, InputScan) and operator.input_id == input_id:
            return True
        below = {child for index, child in enumerate(operator.children) if (operator, index) != (join, side)}
        pending += below - seen
        seen |= below
    return False


def _link_through(join: Joining, lookup_side: Operator, lookup: str, other_side: Operator) -> LookupLink | None:
    pairs = [*join.equalities, *((second, first) for first, second in join.equalities)]
    other = LogicalPlan(other_side, ())
    for input_id in sorted(other.driving_inputs()):
        if prove(other, {input_id: []}).obstacles:
            continue
        keys = [(_carried(lookup_side, lookup, mine), _carried(other_side, input_id, its)) for mine, its in pairs]
        if found := [(mine, its) for mine, its in keys if mine and its and mine.type == its.type]:
            return LookupLink([mine for mine, _ in found], input_id, [its for _, its in found])
    return None


def _carried(operator: Operator, input_id: str, formula: Formula) -> Formula | None:
    """The key of an input that an operator keeps apart, and that the formula holds in each of its rows."""
    plan = LogicalPlan(operator, ())
    key = _finders(plan)[input_id].key_for(formula)
    if not key or not key.sources or not has_exact_equality(key.type):
        return None
    proof = prove(plan, {input_id: [key]})
    return key if proof.inputs and not proof.obstacles and formula in proof.carriers[0] else None
