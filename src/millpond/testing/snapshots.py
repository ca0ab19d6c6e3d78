"""Snapshot files, in DataSQRL's layout."""

from __future__ import annotations

import json
from decimal import ROUND_HALF_UP, Context, Decimal
from pathlib import Path
from typing import Any

from millpond.api.execution.values import json_text
from millpond.diagnostics import RunError, Source
from millpond.run.recording import replace_file

SUFFIX = ".snapshot"
_PLACES = Decimal("1e-8")
_WIDE = Context(prec=400, rounding=ROUND_HALF_UP)


def rounded(number: float) -> Decimal:
    """As DataSQRL records a double."""
    return Decimal(repr(number)).quantize(_PLACES, context=_WIDE).normalize(_WIDE) or Decimal(0)


def read_snapshot(path: Path, shown: str) -> Any:
    hint = "repair it, or write it anew with --update"
    try:
        text = path.read_text(encoding="utf-8-sig")
        return json.loads(text, parse_float=Decimal, parse_constant=str)
    except json.JSONDecodeError as error:
        raise RunError(f"the snapshot is not JSON: {error.msg}", Source(shown, text).origin(error.pos), hint) from None
    except (ValueError, RecursionError) as error:
        raise RunError(f"cannot read {shown}: {error}", hint=hint) from None


def write_snapshot(path: Path, body: Any) -> None:
    replace_file(path, _text(body, "\n"))


def _text(value: Any, margin: str) -> str:
    if isinstance(value, dict) and value:
        inner = f"{margin}  "
        fields = (f"{inner}{json_text(key)} : {_text(item, inner)}" for key, item in value.items())
        return "{" + ",".join(fields) + margin + "}"
    if isinstance(value, list) and value:
        return f"[ {', '.join(_text(item, margin) for item in value)} ]"
    if isinstance(value, dict | list):
        return "{ }" if isinstance(value, dict) else "[ ]"
    return value_text(value)


def value_text(value: Any) -> str:
    if not isinstance(value, float):
        return json_text(value)
    if 0 < abs(value) < 1e-4:  # Eight places would leave little or nothing of it.
        return f"{value:.8g}"
    return repr(value) if abs(value) >= 1e16 else f"{rounded(value):f}"
