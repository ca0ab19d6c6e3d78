"""`session_window`: each row has a span of time, and the spans of one group that touch are merged."""

from __future__ import annotations

from millpond.sql.spark.analysis.scope import Scope
from millpond.sql.spark.translation.values import Mistake, Unsupported, Value, column_value


def session_column(span: Value, scope: Scope) -> Value:
    """The column that will hold the session to which a row with this span belongs."""
    sessions = scope.block.sessions
    if span.sql not in sessions:
        if sessions:
            raise Mistake("a query can have only one session_window")
        if scope.clause != "GROUP BY":
            raise Unsupported("a session_window that is no key of GROUP BY")
        sessions[span.sql] = scope.analysis.new_column()
    return column_value(span.type, sessions[span.sql])


def with_sessions(source: str, keys: dict[str, Value], scope: Scope) -> str:
    """Adds the session's column to a FROM clause. `keys` has the SQL and the value of each key of GROUP BY."""
    for sql, session in scope.block.sessions.items():
        span, group, is_first, number = (scope.analysis.new_column() for _ in range(4))
        others = ", ".join(["1", *(key for key, value in keys.items() if session not in value.columns())])
        start = f"struct_extract({span}, 'start')"
        end = f"struct_extract({span}, 'end')"
        in_order = f"PARTITION BY {group} ORDER BY {start}"
        earlier_end = f"max({end}) OVER ({in_order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
        whole = f"OVER (PARTITION BY {group}, {number})"
        source = f"FROM (SELECT *, {sql} AS {span}, row({others}) AS {group} {source}) WHERE {end} > {start}"
        for layer in (
            f"coalesce({start} > {earlier_end}, true) AS {is_first}",
            f"count_if({is_first}) OVER ({in_order}) AS {number}",
            f"{{'start': min({start}) {whole}, 'end': max({end}) {whole}}} AS {session}",
        ):
            source = f"FROM (SELECT *, {layer} {source})"
    return source
