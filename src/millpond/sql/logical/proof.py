"""The proof that a query can be computed slice by slice.

Some inputs are cut into slices by the value of a key, and the others are read whole. An operator keeps the slices
apart if its rows are the union of what it gives for each slice. To prove that for one that looks at several rows, the
proof follows the key's carriers: the formulas that hold the slice's key in every row.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from millpond.diagnostics import Origin
from millpond.sql.logical.formulas import Attribute, Formula, coalesced, is_determined, spellings
from millpond.sql.logical.operators import (
    Equality,
    InputScan,
    Joining,
    LogicalPlan,
    Operator,
    Projection,
    Regrouping,
    RowFilter,
)

Carriers = tuple[frozenset[Formula], ...]
"""For each part of the key, the formulas that hold it."""

_MOST_CARRIERS = 256
_MOST_ROUNDS = 4


class Obstacle(NamedTuple):
    """A place at which rows of different slices would affect each other."""

    operator: Operator
    reason: str
    inputs: frozenset[str]
    """It goes away if these are read whole."""

    @property
    def origin(self) -> Origin | None:
        return self.operator.clause.origin


@dataclass(frozen=True)
class Proof:
    """What is known of an operator's rows. The slices are kept apart if there is no obstacle."""

    inputs: frozenset[str] = frozenset()
    """The sliced inputs that its rows come from."""
    carriers: Carriers = ()
    obstacles: tuple[Obstacle, ...] = ()
    """All of them, the innermost first."""
    is_volatile: bool = False
    """Computing it once for each slice might give other rows each time."""

    def blocked(self, operator: Operator, reason: str, inputs: frozenset[str]) -> Proof:
        return replace(self, obstacles=(*self.obstacles, Obstacle(operator, reason, inputs)))


def prove(plan: LogicalPlan, keys: Mapping[str, Sequence[Formula]]) -> Proof:
    """Tries to prove that a plan keeps the slices of these inputs apart.

    Each has the parts of its key, as formulas over the columns of its `InputScan`, and all have equally many. With no
    parts, a slice is any set of rows.
    """
    proofs: dict[Operator, Proof] = {}
    for operator in plan.operators:
        below = [proofs[child] for child in operator.children]
        proof = _combined(operator, below)
        if isinstance(operator, InputScan) and operator.input_id in keys:
            carriers = tuple(frozenset({part}) for part in keys[operator.input_id])
            proof = Proof(operator.inputs, carriers or (frozenset(),))
        elif not proof.inputs:
            pass
        elif isinstance(operator, Projection):
            proof = _projection(operator, below, proof)
        elif isinstance(operator, RowFilter):
            proof = replace(proof, carriers=_closed(proof.carriers, operator.equalities))
        elif isinstance(operator, Regrouping):
            proof = _regrouping(operator, proof)
        elif isinstance(operator, Joining) and operator.kind == "subquery":
            proof = _subquery(operator, proofs, proof)
        elif isinstance(operator, Joining):
            proof = _join(operator, below[0], below[1], proof)
        proofs[operator] = proof
    return proofs[plan.root]


def column_keys(plan: LogicalPlan, columns: Mapping[str, Sequence[str]]) -> dict[str, list[Formula]]:
    """These columns of each input, as keys. An input that the plan does not read, or that lacks one, is left out."""
    keys: dict[str, list[Formula]] = {}
    for scan in plan.operators:
        if isinstance(scan, InputScan) and scan.input_id in columns:
            names = [name.lower() for name in columns[scan.input_id]]
            if all(name in scan.columns for name in names):
                keys[scan.input_id] = [scan.columns[name] for name in names]
    return keys


def prove_for_most(plan: LogicalPlan, keys: Mapping[str, Sequence[Formula]]) -> Proof:
    """A proof with no obstacle, for which inputs that stand in its way are read whole. It may be left with none."""
    while (proof := prove(plan, keys)).obstacles:
        keys = {id_: key for id_, key in keys.items() if id_ not in proof.obstacles[0].inputs}
    return proof


def row_wise_inputs(plan: LogicalPlan, needed: Collection[str]) -> frozenset[str]:
    """These inputs and their like in other branches of a union, if the plan treats each of their rows alone."""
    for tried in (needed, {*needed, *plan.driving_inputs()}):
        proof = prove_for_most(plan, {id_: [] for id_ in tried})
        if proof.inputs.issuperset(needed):
            return proof.inputs
    return frozenset()


def _combined(operator: Operator, below: Sequence[Proof]) -> Proof:
    own = list(operator.deciding)
    if isinstance(operator, Projection):
        own += operator.columns
    if isinstance(operator, Regrouping):
        own += operator.results
    return Proof(
        frozenset().union(*[one.inputs for one in below]),
        next((one.carriers for one in below if one.inputs), ()),
        tuple(dict.fromkeys(obstacle for one in below for obstacle in one.obstacles)),
        any(one.is_volatile for one in below) or any(one.is_volatile for one in own),
    )


def _projection(operator: Projection, below: Sequence[Proof], proof: Proof) -> Proof:
    branches = [
        _respelled(one.carriers, holders) for one, holders in zip(below, operator.holders, strict=True) if one.inputs
    ]
    proof = replace(proof, carriers=tuple(frozenset.intersection(*part) for part in zip(*branches, strict=True)))
    if len(branches) < len(below):
        return proof.blocked(operator, "one side of the union would be repeated for each part", proof.inputs)
    return proof


def _regrouping(operator: Regrouping, proof: Proof) -> Proof:
    def holds_in_groups(carrier: Formula) -> bool:
        return is_determined(carrier, operator.keys) and operator.optional_keys.isdisjoint(carrier.parts())

    kept = tuple(frozenset(filter(holds_in_groups, part)) for part in proof.carriers)
    # With no keys, an aggregate gives a row even for an empty slice.
    if not (operator.keys and all(kept)):
        return proof.blocked(operator, f"{operator.clause.label} looks at rows of several parts", proof.inputs)
    return proof if operator.kind == "window" else replace(proof, carriers=kept)


def _subquery(operator: Joining, proofs: Mapping[Operator, Proof], proof: Proof) -> Proof:
    outer, inner = (proofs[child] for child in operator.children)
    if not inner.inputs:
        return _with_lookup(operator, inner, proof)
    if outer.inputs and operator.correlated:
        # If its WHERE asks for the outer row's key, it sees only that slice, and may do anything with it.
        rows = proofs[operator.correlated]
        if _overlap(outer.carriers, rows.carriers):
            return replace(proof, obstacles=tuple(dict.fromkeys((*outer.obstacles, *rows.obstacles))))
    proof = replace(proof, inputs=outer.inputs, carriers=outer.carriers)
    return proof.blocked(operator, "the subquery looks at rows of several parts", inner.inputs)


def _join(operator: Joining, left: Proof, right: Proof, proof: Proof) -> Proof:
    kind = operator.kind
    if left.inputs and right.inputs:
        proof = replace(proof, carriers=_joined_carriers(operator, left.carriers, right.carriers))
        if _overlap(_closed(left.carriers, operator.equalities), right.carriers):
            return proof
        lookup = left if kind == "right" else right
        return proof.blocked(operator, f"the {operator.clause.label} pairs rows of different parts", lookup.inputs)

    matched = _closed(proof.carriers, operator.equalities)
    if kind == "inner":
        return _with_lookup(operator, right if left.inputs else left, replace(proof, carriers=matched))
    if left.inputs and kind in ("left", "semi", "anti"):
        return _with_lookup(operator, right, proof)
    if right.inputs and kind == "right":
        return _with_lookup(operator, left, proof)
    if kind in ("semi", "anti"):
        proof = replace(proof, inputs=frozenset(), carriers=())
    return proof.blocked(
        operator, f"the {operator.clause.label} needs all rows to tell which have a partner", left.inputs | right.inputs
    )


def _with_lookup(operator: Joining, lookup: Proof, proof: Proof) -> Proof:
    if lookup.is_volatile:
        return proof.blocked(operator, "its other side is random, and would differ for each part", proof.inputs)
    return proof


def _joined_carriers(operator: Joining, left: Carriers, right: Carriers) -> Carriers:
    """A side that may be filled with nulls carries nothing."""
    if operator.kind == "inner":
        return _closed(tuple(mine | its for mine, its in zip(left, right, strict=True)), operator.equalities)
    if operator.kind != "full":
        return right if operator.kind == "right" else left
    either: dict[Formula, list[Formula]] = {}
    for first, second in operator.equalities:
        if isinstance(first, Attribute) and isinstance(second, Attribute):
            for column in (first, second):
                either.setdefault(column, []).extend([coalesced(first, second), coalesced(second, first)])
    return tuple(mine & its for mine, its in zip(_respelled(left, either), _respelled(right, either), strict=True))


def _overlap(first: Carriers, second: Carriers) -> bool:
    return all(mine & its for mine, its in zip(first, second, strict=True))


def _respelled(carriers: Carriers, equals: Mapping[Formula, Sequence[Formula]], *, keep: bool = False) -> Carriers:
    def respell(part: frozenset[Formula]) -> frozenset[Formula]:
        found = (one for carrier in part for one in spellings(carrier, equals, keep=keep))
        return frozenset(islice(dict.fromkeys(found), _MOST_CARRIERS))

    return tuple(map(respell, carriers))


def _closed(carriers: Carriers, equalities: Sequence[Equality]) -> Carriers:
    """With the carriers that follow from the equalities."""
    equals: dict[Formula, list[Formula]] = {}
    for first, second in equalities:
        # Putting a column in place of a constant is of no use, and may go on without end.
        for old, new in ((first, second), (second, first)):
            if not old.is_uniform and old not in new.parts():
                equals.setdefault(old, []).append(new)
    for _ in range(min(len(equalities), _MOST_ROUNDS)):
        more = _respelled(carriers, equals, keep=True)
        carriers = tuple(old | new for old, new in zip(carriers, more, strict=True))
    return carriers
