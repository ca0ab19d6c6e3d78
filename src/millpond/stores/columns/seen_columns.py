"""A cache of the columns that runs have last seen in each data object, which lets `check` work offline."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from millpond import sql
from millpond.diagnostics import MillpondError
from millpond.model import Pipeline, Settings
from millpond.sql.types import UNKNOWN, Field, Schema, spark_ddl

_FORMAT = 1
_NO_BEARING = ("metadata", "constraints", "expectations", "schema_min")


class SeenColumns(NamedTuple):
    """The columns that a run has last seen in a data object."""

    schema: Schema
    is_current: bool
    """Whether the data object and the actions that write it are still declared as they were then."""


def remember_columns(state: Path, pipeline: Pipeline, id_: str, schema: Schema) -> None:
    """Notes the columns of a data object. A cache that cannot be written fails no run."""
    columns = [[name, None if type_ == UNKNOWN else spark_ddl(type_)] for name, type_ in schema]
    file = _file(state, id_)
    with suppress(OSError):
        text = json.dumps({"version": _FORMAT, "declaration": _declaration(pipeline, id_), "columns": columns})
        if file.exists() and file.read_bytes() == text.encode():
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(f".{uuid.uuid4().hex}")
        draft.write_text(text, "utf-8")
        draft.replace(file)


def seen_columns(state: Path, pipeline: Pipeline, id_: str) -> SeenColumns | None:
    """What a run has last noted for a data object. A damaged entry, or one of another format, counts as none."""
    with suppress(OSError, ValueError, LookupError, TypeError, MillpondError):
        entry = json.loads(_file(state, id_).read_bytes())
        if entry["version"] == _FORMAT:
            fields = (Field(name, sql.parse_type(ddl) if ddl else UNKNOWN) for name, ddl in entry["columns"])
            return SeenColumns(Schema(tuple(fields)), entry["declaration"] == _declaration(pipeline, id_))
    return None


def _file(state: Path, id_: str) -> Path:
    return state / "columns" / f"{hashlib.sha256(id_.encode()).hexdigest()[:32]}.json"


def _declaration(pipeline: Pipeline, id_: str) -> str:
    """A digest of the settings of a data object and of its writers, and of the code files that these name."""
    elements = [pipeline.data_objects[id_], *(pipeline.actions[one] for one in pipeline.writers.get(id_, ()))]
    digest = hashlib.sha256()
    for text in _texts(elements):
        digest.update(f"{text}\0".encode(errors="replace"))
        if file := _code_file(pipeline.root, text):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, Settings):
        for name in sorted(value.model_fields_set.difference(_NO_BEARING)):
            yield from _texts(getattr(value, name))
    elif isinstance(value, Mapping):
        yield from _texts(list(value.items()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str | int):
        yield str(value)


def _code_file(root: Path, text: str) -> Path | None:
    """The project's file that a setting names, by its path or as `module.Name`."""
    *module, name = text.replace(":", ".").split(".")
    if text.endswith((".py", ".sql")):
        file = root / text
    elif module and all(part.isidentifier() for part in (*module, name)):
        file = root.joinpath(*module).with_suffix(".py")
    else:
        return None
    with suppress(OSError, ValueError):
        if file.is_file() and file.resolve().is_relative_to(root.resolve()):
            return file
    return None
