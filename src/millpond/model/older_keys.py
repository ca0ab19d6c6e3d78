"""Rewrites a block's older keys to today's, by the tables in `aliases`."""

from __future__ import annotations

from functools import cache

from millpond.diagnostics import Origin
from millpond.hocon import Array, Object, Scalar, Value
from millpond.model import aliases
from millpond.model.settings import Settings

Entries = dict[str, tuple[Value, Origin]]


@cache
def fold(key: str) -> str:
    """What camelCase and kebab-case spellings of a key have in common."""
    return key.replace("-", "").replace("_", "").lower()


_TRANSFORMER_KEYS = {fold(key): target for key, target in aliases.TRANSFORMER_KEYS.items()}
_SINGLE_TRANSFORMER = {fold(key): target for key, target in aliases.SINGLE_TRANSFORMER.items()}


@cache
def _moved(class_: type[Settings]) -> dict[str, str]:
    return {fold(old): new for base in class_.__mro__ for old, new in aliases.KEYS.get(base.__name__, {}).items()}


@cache
def _transformer_keys(class_: type[Settings]) -> list[str]:
    if "transformers" not in class_.model_fields:
        return []
    own = {fold(name) for name in class_.model_fields}
    return ["transformer", *(key for key in _TRANSFORMER_KEYS if key not in own and "inputid" in own)]


def with_current_keys(class_: type[Settings], block: Object) -> Entries:
    entries = _entries(block)
    moved = _moved(class_)
    transformer_keys = _transformer_keys(class_)
    old = {fold(key): key for key in entries if fold(key) in moved or fold(key) in transformer_keys}
    for folded in old.keys() & moved.keys():
        value, origin = entries.pop(old[folded])
        key, _, inner = moved[folded].partition(".")
        if inner:
            present = entries.get(key, (None,))[0]
            given = _entries(present) if isinstance(present, Object) else {}
            value = _object({inner: (value, origin), **given}, origin)
        entries.setdefault(key, (value, origin))
    for folded in (key for key in transformer_keys if key in old):
        _add_transformer(entries, old[folded], one_to_one="input_id" in class_.model_fields)
    return entries


def _add_transformer(entries: Entries, key: str, *, one_to_one: bool) -> None:
    value, origin = entries[key]
    listed = entries.get("transformers", (Array([], origin),))[0]
    target: str | None
    if fold(key) in _TRANSFORMER_KEYS:
        type_, target = _TRANSFORMER_KEYS[fold(key)]
        settings = {target: (value, origin)} if target else {}
    else:
        settings = _entries(value) if isinstance(value, Object) else {}
        if not (first := next((k for folded in _SINGLE_TRANSFORMER for k in settings if fold(k) == folded), None)):
            return
        type_, target = _SINGLE_TRANSFORMER[fold(first)]
        type_ = type_.format("Df" if one_to_one else "Dfs")
        settings[target] = settings.pop(first)
    del entries[key]
    switched_off = not target and isinstance(value, Scalar) and value.text.lower() in ("false", "no", "off")
    if isinstance(listed, Array) and not switched_off:
        added = _object({"type": (Scalar(type_, type_, origin), origin), **settings}, origin)
        first_of_all = one_to_one and fold(key) == "transformer"
        entries["transformers"] = (
            Array([added, *listed.items] if first_of_all else [*listed.items, added], origin),
            origin,
        )


def _entries(block: Object) -> Entries:
    origins = block.key_origins
    return {key: (value, origins[key]) for key, value in block.fields.items()}


def _object(entries: Entries, origin: Origin) -> Object:
    return Object(
        {key: value for key, (value, _) in entries.items()}, {key: at for key, (_, at) in entries.items()}, origin
    )
