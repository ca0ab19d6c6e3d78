"""Which partitions of an output each partition of its inputs goes into."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from itertools import combinations
from zoneinfo import ZoneInfo

from millpond import sql
from millpond.diagnostics import MillpondError
from millpond.engines import Frame, trees
from millpond.sql import types as t
from millpond.sql.logical.formulas import Attribute, Formula, tree_of
from millpond.sql.logical.keys import KeyFinder
from millpond.sql.logical.operators import LogicalPlan
from millpond.sql.logical.proof import prove_for_most
from millpond.stores.partitions import as_text
from millpond.stores.selection import PartitionValues, Typing
from millpond.stores.store import Lake

_Texts = tuple[str | None, ...]
_MOST_COLUMNS_TO_COMBINE = 8


@dataclass(frozen=True)
class PartitionMapping:
    """Some partition columns of an output as a function of its inputs' partitions, which the query keeps apart."""

    lake: Lake
    columns: tuple[str, ...]
    """Of the output."""
    keys: Mapping[str, Sequence[Formula]]
    """By input, the formula over its partition columns that gives each of `columns`."""
    types: t.Schema
    """Those of `columns`, as the output stores them."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The inputs that can be narrowed to some groups. All others are lookups, and are read whole."""
        return tuple(self.keys)

    @cached_property
    def copied(self) -> frozenset[str]:
        """Those of `columns`, in lower case, that are the partition column of that name in all inputs, unchanged."""
        names = [name.lower() for name in self.columns]
        return frozenset(
            name for index, name in enumerate(names) if all(_column(key[index]) == name for key in self.keys.values())
        )

    def groups(self, input_id: str, partitions: Sequence[PartitionValues]) -> list[PartitionValues]:
        """The values of `columns` for each partition of an input. One for which a formula fails gets null."""
        folded = [{name.lower(): value for name, value in one.items()} for one in partitions]
        zone = self.lake.engine.session.time_zone
        by_column = []
        for formula, field in zip(self.keys[input_id], self.types, strict=True):
            names = sorted({source.name for source in formula.sources})
            given = [tuple(map(one.get, names)) for one in folded]
            distinct = list(dict.fromkeys(given))
            if _column(formula):
                texts = [_canonical(text, formula.type, zone) for (text,) in distinct]
            else:
                texts = _evaluated(self.lake, formula, distinct)
            stored = {values: _canonical(text, field.type, zone) for values, text in zip(distinct, texts, strict=True)}
            by_column.append([stored[values] for values in given])
        return [dict(zip(self.columns, values, strict=True)) for values in zip(*by_column, strict=True)]


def proven_keys(
    lake: Lake, plan: LogicalPlan, input_ids: Sequence[str], columns: Sequence[str]
) -> tuple[tuple[str, ...], dict[str, list[Formula]]] | None:
    """As many of a plan's columns as its inputs can be sliced by, with the keys of those inputs."""
    outputs = {name: formula for name in columns if (formula := plan.column(name))}
    proposals: dict[str, dict[str, Formula]] = {}
    for id_ in input_ids:
        if id_ in plan.root.inputs and (own := lake.store(id_).partition_columns):
            finder = KeyFinder(plan, id_, own)
            found = {name: finder.key_for(formula) for name, formula in outputs.items()}
            proposals[id_] = {name: key for name, key in found.items() if key and _can_evaluate(lake, key)}
    possible = [name for name in outputs if any(name in one for one in proposals.values())]
    driving = plan.driving_inputs()
    for size in range(min(len(possible), _MOST_COLUMNS_TO_COMBINE), 0, -1):
        if proven := list(_proven(plan, outputs, proposals, combinations(possible, size))):
            return max(proven, key=lambda one: (len(driving & one[1].keys()), len(one[1])))
    return None


def _proven(
    plan: LogicalPlan,
    outputs: Mapping[str, Formula],
    proposals: Mapping[str, Mapping[str, Formula]],
    choices: Iterator[tuple[str, ...]],
) -> Iterator[tuple[tuple[str, ...], dict[str, list[Formula]]]]:
    for names in choices:
        keys = {id_: [own[name] for name in names] for id_, own in proposals.items() if own.keys() >= set(names)}
        keys = {id_: key for id_, key in keys.items() if any(part.sources for part in key)}
        proof = prove_for_most(plan, keys)
        if proof.inputs and all(outputs[name] in part for name, part in zip(names, proof.carriers, strict=True)):
            yield names, {id_: key for id_, key in keys.items() if id_ in proof.inputs}


def _column(formula: Formula) -> str | None:
    """The name of the input's column that the formula is, if it is no more than that."""
    return formula.source.name if isinstance(formula, Attribute) and formula.source else None


def _operands(formula: Formula) -> t.Schema:
    """The input's columns in a formula, by name."""
    types = {name: part.type or t.UNKNOWN for part in formula.parts() if (name := _column(part))}
    return t.Schema(tuple(t.Field(name, types[name]) for name in sorted(types)))


def _can_evaluate(lake: Lake, formula: Formula) -> bool:
    if _column(formula):
        return True
    rows = Frame(_operands(formula))
    session = replace(lake.engine.session, engine="duckdb")
    try:
        query = sql.analyze(trees.select(rows, tree_of(formula)), {rows.name: rows.schema}, session)
        query.duckdb({rows.name: rows.name})
    except MillpondError:
        return False
    return True


def _evaluated(lake: Lake, formula: Formula, given: Sequence[_Texts], *, is_lenient: bool = False) -> list[str | None]:
    """The formula's value as text, for each of these values of its columns."""
    try:
        return _computed(lake, formula, given, is_lenient) if given else []
    except MillpondError:
        if not is_lenient:
            return _evaluated(lake, formula, given, is_lenient=True)
    if len(given) == 1:
        return [None]
    half = len(given) // 2
    return [text for some in (given[:half], given[half:]) for text in _evaluated(lake, formula, some, is_lenient=True)]


def _computed(lake: Lake, formula: Formula, given: Sequence[_Texts], is_lenient: bool) -> list[str | None]:
    import pyarrow as pa

    engine = lake.embedded
    operands = _operands(formula)
    texts = {name: pa.array([one[index] for one in given], pa.string()) for index, name in enumerate(operands.names)}
    frame = engine.from_arrow(pa.table({**texts, "_mp_position": pa.array(range(len(given)), pa.int64())}))
    session = replace(engine.session, engine="duckdb", nulls_for_errors=is_lenient)

    def select(rows: Frame, *values: trees.Node) -> Frame:
        tree = trees.select(rows, trees.column("_mp_position"), *values)
        query = sql.analyze(tree, {rows.name: rows.schema}, session)
        return Frame(query.schema, query, {rows.name: rows})

    frame = select(frame, *(trees.named(trees.cast(trees.column(name), type_), name) for name, type_ in operands))
    frame = select(frame, trees.named(tree_of(formula), "value"))
    found = dict(engine.rows(select(frame, as_text(frame.schema, "value"))))
    return [found[position] for position in range(len(given))]


def _canonical(text: str | None, type_: t.DataType | None, zone: str) -> str | None:
    """A partition value as Spark would write it for this type, so that `07` and `7` are one int."""
    if text is None or type_ is None or type_ in (t.STRING, t.UNKNOWN):
        return text
    value = Typing(t.Schema((t.Field("value", type_),)), zone).value("value", text)
    if isinstance(value, datetime):
        return _time_text(value, zone)
    if not isinstance(value, Decimal):
        return str(value)
    if isinstance(type_, t.DecimalType):
        return f"{value:.{type_.scale}f}"
    return str(int(value)) if type_ in t.INTEGERS else repr(float(value))


def _time_text(time: datetime, zone: str) -> str:
    local = time.astimezone(ZoneInfo(zone)) if time.tzinfo else time
    text = local.replace(tzinfo=None).isoformat(" ")
    text = text.rstrip("0") if local.microsecond else text
    return text + local.isoformat()[-6:] if local.fold else text
