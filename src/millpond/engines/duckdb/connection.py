"""Opens DuckDB, and spells names and values for it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from millpond.diagnostics import ProjectError

if TYPE_CHECKING:
    from concurrent.futures import Future

    from duckdb import DuckDBPyConnection

MEMORY_LIMIT = "MILLPOND_MEMORY_LIMIT"
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,
    "partitioned_write_flush_threshold": 122_880,  # It holds this many rows of each partition: one row group.
}
_OPENED_AHEAD = 2
"""One database for a run's queries, and one to look at the columns of its files."""
_opening: list[Future[DuckDBPyConnection]] = []


def connect() -> DuckDBPyConnection:
    """A database of the caller's own."""
    import duckdb

    limit = os.environ.get(MEMORY_LIMIT)
    if limit and not re.fullmatch(r"\d+(\.\d+)? ?[KMGT]i?B", limit, re.IGNORECASE):
        raise ProjectError(f"{MEMORY_LIMIT} is '{limit}'", hint="give a size such as 4GB")
    try:
        database = _opening.pop(0).result()
    except IndexError:
        database = duckdb.connect(config=_SETTINGS)
    return database.execute(f"SET memory_limit = {string(limit)}") if limit else database


def open_ahead() -> None:
    """Has another core open the databases that the next calls of `connect` will give."""
    from concurrent.futures import ThreadPoolExecutor

    import duckdb

    opener = ThreadPoolExecutor(1)
    _opening.extend(opener.submit(duckdb.connect, config=_SETTINGS) for _ in range(_OPENED_AHEAD - len(_opening)))
    opener.shutdown(wait=False)


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def file_list(files: Iterable[str]) -> str:
    # DuckDB takes every path for a pattern.
    return "[" + ", ".join(string(re.sub(r"[\[*?]", r"[\g<0>]", file)) for file in files) + "]"


def first_sentence(error: Exception) -> str:
    """DuckDB's message without its prefix, its advice about options and the SQL that we generated."""
    if large := re.search(r'"maximum_object_size" of (\d+) bytes exceeded while reading file "(.*)"', str(error)):
        return f"{large[2]}: a record is larger than {int(large[1]) // 2**20} MiB"
    text = re.split(r"\n\s*\n|\nPossible |\nLINE \d| when casting from source column", str(error), maxsplit=1)[0]
    return re.sub(r"^[\w ]+ Error: (Python exception occurred .*?: (RuntimeError: )?)?", "", text).strip()
