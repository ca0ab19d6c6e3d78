"""Resolves ranges among partition values, such as `day=2024-05-01..2024-05-31`, to the partitions that exist."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from millpond.diagnostics import ProjectError, suggest
from millpond.diagnostics.wording import first_few
from millpond.sql.types import BOOLEAN, STRING, UNKNOWN
from millpond.stores import partitions as parts
from millpond.stores.selection import PartitionValues, Typing
from millpond.stores.store import Contents, Lake, Store

_DOTS = re.compile(r"(?<!\\)\.\.")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_LISTED = 5


class _Ends(NamedTuple):
    first: str
    last: str


def expand_ranges(
    lake: Lake, selected_action_ids: Collection[str], values: Sequence[PartitionValues]
) -> list[PartitionValues]:
    """Puts in place of each range the partitions that the actions' inputs have within it, in order.

    Both ends are included. A backslash makes a dot plain, and is taken out, so expand the user's values only once.
    """
    expanded: list[PartitionValues] = []
    for given in values:
        ranges = {column: _ends(column, text) for column, text in given.items() if text and _DOTS.search(text)}
        plain = {column: text and _unescaped(text) for column, text in given.items()}
        if not ranges:
            expanded.append(plain)
            continue
        inputs = [lake.open(store.id) for store in _partitioned_inputs(lake, selected_action_ids, ranges)]
        found: dict[tuple[Any, ...], PartitionValues] = {}
        for contents in inputs:
            for key, partition in _within(contents, ranges, plain):
                found.setdefault(key, partition)
        if not found:
            names = ", ".join(f"'{contents.store.id}'" for contents in inputs)
            raise ProjectError(f"no partition of {names} lies within {parts.describe(given)}", hint=_present(inputs))
        expanded += sorted(found.values(), key=lambda one: [_text_order(one[column] or "") for column in ranges])
    return parts.distinct(expanded)


def _ends(column: str, text: str) -> _Ends:
    ends = [_unescaped(end.strip()) for end in _DOTS.split(text)]
    if len(ends) != 2 or not all(ends) or "..." in text.replace("\\.", "_"):
        hint = f"write {column}=FIRST..LAST, or \\. for a dot inside a value"
        raise ProjectError(f"{column}={text} is not a range with two ends", hint=hint)
    return _Ends(*ends)


def _unescaped(text: str) -> str:
    return text.replace("\\.", ".")


def _partitioned_inputs(lake: Lake, action_ids: Collection[str], columns: Collection[str]) -> list[Store]:
    """The inputs that are partitioned by all of these columns. Raises if there is none."""
    actions = [lake.pipeline.actions[id_] for id_ in action_ids]
    ids = {id_ for action in actions for id_ in action.inputs if id_ not in action.unfiltered_inputs}
    stores = [lake.store(id_) for id_ in sorted(ids)]
    wanted = {column.lower() for column in columns}
    if fitting := [store for store in stores if wanted <= {name.lower() for name in store.partition_columns}]:
        return fitting
    known = {name for store in stores for name in store.partition_columns}
    message = f"a range picks among an input's partitions, and no input is partitioned by {' and '.join(columns)}"
    raise ProjectError(message, hint=suggest(next(iter(columns)), known) or "list the values, with commas")


def _within(
    contents: Contents, ranges: Mapping[str, _Ends], plain: PartitionValues
) -> Iterator[tuple[tuple[Any, ...], PartitionValues]]:
    """The values to ask for, one for each partition within the ranges, with a key that is free of spelling."""
    if not contents.exists:
        return
    typing = contents.typing()
    bounds = {column: _bounds(typing, column, ends) for column, ends in ranges.items()}
    own = {name.lower() for name in contents.store.partition_columns}
    fixed = {column: text for column, text in plain.items() if column not in ranges and column.lower() in own}
    for partition in filter(parts.matcher([fixed], typing), contents.partitions()):
        texts = {column: parts.value_of(partition, column) for column in ranges}
        positions = {column: _position(typing, column, text) for column, text in texts.items()}
        if all(
            positions[column] is not None and low <= positions[column] <= high for column, (low, high) in bounds.items()
        ):
            yield tuple(typing.value(*entry) for entry in texts.items()), {**plain, **texts}


def _bounds(typing: Typing, column: str, ends: _Ends) -> tuple[Any, Any]:
    low, high = (_position(typing, column, end) for end in ends)
    if low is None or high is None:
        end = ends.first if low is None else ends.last
        field = typing.schema.find(column) if typing.schema else None
        raise ProjectError(
            f"'{end}' is not a value of the partition column '{column}', which is {field and field.type}"
        )
    if low > high:
        hint = f"write {column}={ends.last}..{ends.first}"
        raise ProjectError(f"the range {column}={ends.first}..{ends.last} ends before it starts", hint=hint)
    return low, high


def _position(typing: Typing, column: str, text: str | None) -> Any:
    """What a value is compared by. None for null, and for text that is no value of the column's type."""
    if text is None:
        return None
    field = typing.schema.find(column) if typing.schema else None
    if field is None or field.type in (STRING, UNKNOWN, BOOLEAN):
        return _text_order(text)
    value = typing.value(column, text)
    return None if isinstance(value, str) else value


def _text_order(text: str) -> list[tuple[int, Decimal | str]]:
    """A sort key that takes the numbers in a text by their value, so that `w9` comes before `w10`."""
    if _NUMBER.fullmatch(text):
        return [(0, Decimal(text))]
    return [(0, Decimal(piece)) if piece.isdecimal() else (1, piece) for piece in re.findall(r"\d+|\D+", text)]


def _present(inputs: Sequence[Contents]) -> str:
    present = parts.distinct(one for contents in inputs if contents.exists for one in contents.partitions())
    if not present:
        return "nothing has been delivered yet"
    newest = sorted(present, key=parts.order, reverse=True)
    return f"the last are {first_few([parts.describe(one) for one in newest], _LISTED)}"
