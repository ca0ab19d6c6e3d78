"""The difference between two JSON values, as JSON whose size follows what has changed."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile
from typing import Any

Patch = dict[str, Any]


def difference(old: Any, new: Any) -> Patch:
    """What `patched` needs to turn one value into the other. The order of an object's keys is not kept."""
    if isinstance(old, dict) and isinstance(new, dict):
        patch = {
            "add": {key: value for key, value in new.items() if key not in old},
            "edit": {key: difference(old[key], value) for key, value in new.items() if old.get(key, value) != value},
            "drop": [key for key in old if key not in new],
        }
        return {step: content for step, content in patch.items() if content}
    if not (isinstance(old, list) and isinstance(new, list)):
        return {"value": new}
    if len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        return {"items": [[index, difference(one, other)] for index, (one, other) in pairs if one != other]}
    start = _shared(old, new)
    end = _shared(reversed(old[start:]), reversed(new[start:]))
    return {"splice": [start, len(old) - end, new[start : len(new) - end]]}


def patched(old: Any, patch: Patch) -> Any:
    """Applies a patch. It reuses the old value, and may change it."""
    if "value" in patch:
        return patch["value"]
    if "splice" in patch:
        start, end, items = patch["splice"]
        old[start:end] = items
    for key, inner in (*patch.get("items", ()), *patch.get("edit", {}).items()):
        old[key] = patched(old[key], inner)
    for key in patch.get("drop", ()):
        del old[key]
    if "add" in patch:
        old.update(patch["add"])
    return old


def _shared(old: Iterable[Any], new: Iterable[Any]) -> int:
    """The number of equal items at the start."""
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))
