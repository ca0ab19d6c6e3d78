"""The SQL that a database table runs around being read and written."""

from __future__ import annotations

import re

from millpond.actions import context
from millpond.actions.step import Step
from millpond.diagnostics import RunError, Text
from millpond.sql.types import STRING
from millpond.stores.store import Store

_TOKEN = re.compile(r"%\{([^{}]*)\}")


def statement(step: Step, store: Store, field: str) -> str | None:
    """With each `%{expression}` replaced by its value. While checking, the expressions are only planned."""
    if not getattr(store, field, None):
        return None
    engine = step.lake.embedded
    text = store.text_of(field)
    facts = context.constants(engine, step.context.fields(step.partition_values))

    def value(token: re.Match[str]) -> str:
        plan = context.plan(engine, Text(token[1], lambda at: text.locate(token.start(1) + at)), facts, STRING)
        if step.context.phase == "Init":
            return ""
        if (result := engine.rows(plan)[0][0]) is None:
            raise RunError(f"{token[0]} is null", text.locate(token.start()))
        return str(result)

    return _TOKEN.sub(value, text.value)
