"""Reduces blocks of settings to those that decide rows, as their classes declare."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, Literal, NamedTuple

from millpond.diagnostics.masking import names_secret
from millpond.model import Pipeline, Secret, Settings, Typed
from millpond.model.user_blocks import NamesPython, OwnType
from millpond.model.user_functions import JvmFunction, PythonFunction
from millpond.run.plan.definitions.derivation import StepNotes, digest
from millpond.run.plan.definitions.python_code import ProjectPython, PythonDigest
from millpond.run.plan.definitions.sql_tokens import database_text, reads_clock, tokens_of
from millpond.stores.columns.schemas import read_schema

Side = Literal["reading", "writing"]

_CLOCK_WORDS = {"reference_time", "now", "utcnow", "today", "current_date", "current_timestamp", "localtimestamp"}


def declared(class_: type[Settings], declaration: str) -> set[str]:
    """The settings that a class and its bases list under a name such as `ignored_settings`."""
    return {name for base in class_.__mro__ for name in vars(base).get(declaration, "").split()}


class _Counted(NamedTuple):
    key: str
    """Its name in the configuration, which outlasts that of the field."""
    default: object
    holds: Literal["sql", "database sql", "schema", "value"]


@cache
def _counted(class_: type[Settings], side: Side | None) -> dict[str, _Counted]:
    """By field, the settings that count for a data object that is read or written, or for any other block."""
    left_out = declared(class_, "ignored_settings")
    if side:
        left_out |= declared(class_, "writing_settings" if side == "reading" else "reading_settings")
    counted = {}
    for name, field in class_.model_fields.items():
        one = _Counted(field.alias or name, field.default, "value")
        if name in declared(class_, "sql_settings"):
            one = one._replace(holds="sql")
        elif name in declared(class_, "database_sql_settings"):
            one = one._replace(holds="database sql")
        elif name in declared(class_, "schema_settings"):
            one = one._replace(holds="schema")
        if name not in left_out:
            counted[name] = one
    return counted


class Describer:
    """Gives the definition of one step as plain values, and notes the Python and the facts of the run that it uses."""

    def __init__(self, pipeline: Pipeline, python: ProjectPython, side: Side | None = None) -> None:
        self.notes = StepNotes()
        self.python = python
        self._pipeline = pipeline
        self._side = side
        options = pipeline.options
        functions: dict[str, PythonFunction | JvmFunction] = {**options.python_udfs, **options.spark_udfs}
        self._functions = {name.lower(): function for name, function in functions.items()}
        self._spellings = {name.lower(): name for name in functions}

    def block(self, block: Settings, without: Collection[str] = ()) -> list[Any]:
        """The type of a block, and those of its settings that count and differ from their defaults."""
        counted = _counted(type(block), self._side)
        described: dict[str, object] = {}
        for name in block.model_fields_set:
            if name in counted and name not in without and (value := getattr(block, name)) != counted[name].default:
                plain = self._setting(block, name, value, counted[name])
                if plain or not isinstance(value, Settings | Secret | Mapping):
                    described[counted[name].key] = plain
        if isinstance(block, Typed):
            described["type"] = "own" if isinstance(block, OwnType) else type(block).__name__
        if isinstance(block, NamesPython):
            options = block.optional_setting("options", dict) or {}
            options = options | (block.optional_setting("own_settings", dict) or {})
            described["python"] = self.code(self.python.named(block.python_name), options)
        if isinstance(block, OwnType):
            ours = {field.alias for field in type(block).model_fields.values()}
            own = {key: value for key, value in (block.own_settings or {}).items() if key not in ours}
            described["own"] = self._value(own)
        return sorted(described.items())

    def expression(self, text: str) -> str:
        """A Spark SQL expression over rows."""
        return " ".join(self.with_functions(tokens_of(text)))

    def run_expression(self, text: str) -> str:
        """A Spark SQL expression over the facts of the run."""
        if any(token.isidentifier() or token.startswith("`") for token in tokens_of(text)):  # More than literals.
            self._note_run_facts(text)
        return self.expression(text)

    def with_functions(self, tokens: list[str]) -> list[str]:
        """The tokens, with the digest of its Python added to each call of a user's function."""
        if reads_clock(tokens):
            self.notes.traits.add("clock")
        if not self._functions:
            return tokens
        bound = list(tokens)
        for index, token in enumerate(tokens[:-1]):
            if tokens[index + 1] == "(" and (name := token.strip("`").lower()) in self._functions:
                bound[index] = f"{name}@{self._function(name)}"
        return bound

    def code(self, code: PythonDigest, options: Mapping[str, object] = {}) -> str:
        """Python that the step runs, with the users' functions that its own SQL may call."""
        called = [self._function(name) for name in sorted(self._functions.keys() & code.words)]
        self._note_python(code, options)
        if not self._side and "partition_values" in code.words:
            self.notes.traits.add("partition values")
        return digest(code.digest, called)

    def _function(self, name: str) -> str:
        function = self._functions[name]
        if isinstance(function, JvmFunction):
            code = self.python.named(function.python_name)
        else:
            code = self.python.script(function, "python_file", "python_code")._replace(entry=self._spellings[name])
        self._note_python(code, function.options)
        return digest(code.digest, sorted(function.options.items()))

    def _note_python(self, code: PythonDigest, options: Mapping[str, object]) -> None:
        self.notes.python.append(code.digest)
        if not self._side:  # What a data object's Python gives shows in its version.
            self.notes.traits.add("python")
            self.notes.outside |= self.python.reads(code, options)
            if code.words & _CLOCK_WORDS:
                self.notes.traits.add("clock")

    def _note_run_facts(self, text: str) -> None:
        self.notes.traits.add("clock")
        if "partitionvalues" in text.lower():
            self.notes.traits.add("partition values")

    def _setting(self, block: Settings, name: str, value: object, counted: _Counted) -> object:
        if counted.holds == "schema" and (schema := read_schema(block, name, self._pipeline)):
            return [(column, str(type_)) for column, type_ in schema]
        if counted.holds == "sql" and isinstance(value, Mapping):
            return sorted((key, self.expression(text)) for key, text in value.items())
        if counted.holds == "sql" and isinstance(value, str):
            return self.expression(value)
        if counted.holds == "database sql" and isinstance(value, str):
            if "%{" in value:
                self._note_run_facts(value)
            return database_text(value)
        return self._value(value)

    def _value(self, value: object) -> object:
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, Secret):
            # A data object's secret lets it in. A transformer's, such as a key to encrypt with, decides values.
            return None if self._side else (value.provider, value.name)
        if isinstance(value, Settings):
            return self.block(value)
        if isinstance(value, Mapping):
            keys = (key for key in sorted(value) if not (self._side and _is_credential(key, value[key])))
            return [(key, self._value(value[key])) for key in keys]
        if isinstance(value, tuple | list):
            return [self._value(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(map(str, value))
        return str(value)


def _is_credential(key: str, value: object) -> bool:
    return isinstance(value, Secret) or names_secret(key)
