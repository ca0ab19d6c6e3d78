"""Resolved values as plain data, and as JSON that is safe to show."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from millpond.diagnostics.masking import MASK, is_sent_with_requests, mask_value
from millpond.hocon.syntax import Block, Node
from millpond.hocon.values import Array, Object, Scalar, Value


def to_python(value: Value) -> Any:
    if isinstance(value, Scalar):
        return value.value
    if isinstance(value, Array):
        return [to_python(item) for item in value.items]
    return {key: to_python(field) for key, field in value.fields.items()}


def to_masked_json(value: Value) -> str:
    """JSON without literal credentials, headers and values from the environment.

    Each stays hidden wherever a substitution carries it.
    """
    import json

    secrets = {scalar for path, scalar in scalars(value) if _is_secret(path, scalar)}
    texts: dict[Scalar, str] = {}

    def shown(value: Value, path: str) -> Any:
        if isinstance(value, Object):
            return {key: shown(field, f"{path}.{key}") for key, field in value.fields.items()}
        if isinstance(value, Array):
            return [shown(item, path) for item in value.items]
        if value.value is None or isinstance(value.value, bool):
            return value.value
        text = mask_value(path, _without(secrets, value, texts))
        return value.value if text == value.text else text

    return json.dumps(shown(value, ""), indent=2, ensure_ascii=False)


def scalars(value: Value | Node, path: str = "") -> Iterator[tuple[str, Scalar]]:
    """Each with its path, which starts with a dot. An unresolved block also gives those that are overridden."""
    if isinstance(value, Object):
        for key, field in value.fields.items():
            yield from scalars(field, f"{path}.{key}")
    elif isinstance(value, Array):
        for item in value.items:
            yield from scalars(item, path)
    elif isinstance(value, Block):
        for key, definitions in value.fields.items():
            for _, node in definitions:
                yield from scalars(node, f"{path}.{key}")
    elif isinstance(value, Scalar):
        yield path, value


def _is_secret(key: str, scalar: Scalar) -> bool:
    return mask_value(key, scalar.text) == MASK or is_sent_with_requests(key, scalar.text)


def _without(secrets: set[Scalar], whole: Scalar, texts: dict[Scalar, str]) -> str:
    """The text with its secret parts hidden. Parts can nest deeper than Python's stack."""
    pending = [whole]
    while pending:
        scalar = pending.pop()
        if scalar in texts:
            continue
        if scalar in secrets or scalar.variable:
            texts[scalar] = MASK
        elif missing := [part for part in scalar.parts if part not in texts]:
            pending += [scalar, *missing]
        else:
            texts[scalar] = "".join(texts[part] for part in scalar.parts) if scalar.parts else scalar.text
    return texts[whole]
