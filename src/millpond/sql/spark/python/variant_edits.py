"""Changes a variant at a path."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from millpond.sql.spark.python.variant_encoding import Encoded, decode, encode
from millpond.sql.spark.python.variants import MISSING, follow, path_steps

_MOST_ELEMENTS = 2**24


class _MisfitError(Exception):
    """The variant does not have the shape that the edit needs."""


def variant_edit(variant: Encoded, path: str, item: Encoded, edit: str, fails: bool) -> Encoded | None:
    """`edit` is `insert`, `set`, `replace`, which creates nothing, or `append`."""
    steps = path_steps(path)
    if not steps and edit != "append":
        raise ValueError("the path $ names the whole variant, and a field or an element is needed")
    try:
        return encode(_edited(decode(variant), steps, decode(item), edit))
    except _MisfitError as error:
        if fails:
            raise ValueError(f"the variant cannot be changed at {path}: {error}") from None
        return None


def _edited(value: Any, steps: Sequence[str | int], item: Any, edit: str) -> Any:
    if not steps and edit == "append":
        if not isinstance(value, list):
            raise _MisfitError("it has no array there")
        return [*value, item]
    if not steps:
        return item
    step, *rest = steps
    if value is MISSING:
        value = [] if isinstance(step, int) else {}
    if not isinstance(value, list if isinstance(step, int) else dict):
        raise _MisfitError(f"it has no {'array' if isinstance(step, int) else 'object'} on the way")
    inner = follow(value, [step])
    if inner is MISSING and edit in ("append", "replace"):
        return value
    if inner is not MISSING and edit == "insert" and not rest:
        if isinstance(step, str):
            raise _MisfitError("it has that field already")
        return [*value[:step], item, *value[step:]]
    if isinstance(step, int):
        if step > _MOST_ELEMENTS:
            raise ValueError(f"an array in a variant cannot have {step} elements")
        value = [*value, *[None] * (step + 1 - len(value))]
    value[step] = _edited(inner, rest, item, edit)
    return value


def variant_delete(variant: Encoded, paths: Sequence[str | None]) -> Encoded:
    value = decode(variant)
    for steps in (path_steps(path) for path in paths if path is not None):
        if not steps:
            raise ValueError("the path $ names the whole variant, and a field or an element is needed")
        if follow(value, steps) is not MISSING:
            del follow(value, steps[:-1])[steps[-1]]
    return encode(value)


def variant_strip_nulls(variant: Encoded, in_arrays: bool) -> Encoded:
    def stripped(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: stripped(item) for name, item in value.items() if item is not None}
        if isinstance(value, list):
            return [stripped(item) for item in value if item is not None or not in_arrays]
        return value

    return encode(stripped(decode(variant)))
