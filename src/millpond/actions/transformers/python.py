"""Transformers that name Scala or Java upstream, and here call the project's Python on Arrow tables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from millpond.actions.step import Step
from millpond.actions.transformers.base import Described, ManyToManyTransformer, Transformer, WithOptions
from millpond.diagnostics import ProjectError, RunError
from millpond.engines import ColumnsUnknownError, Frame
from millpond.model.user_blocks import NamesPython, OwnType
from millpond.model.user_code import call_with, find_user_file
from millpond.stores.python.arrow_exchange import Context, from_python, to_python


class _CallsPython(NamesPython, WithOptions):
    def prepared(self, step: Step) -> tuple[Any, Context]:
        if step.context.phase == "Init":
            raise ColumnsUnknownError("only running the Python tells its columns")
        options = self.all_options(step)
        if isinstance(self, OwnType):
            options |= self.own_settings or {}
        found = self.python(options)
        return getattr(found, "transform", found), Context(step.action.id, options, step.partition_values, step.lake)


class _OneToOne(_CallsPython, Transformer):
    signature: ClassVar[str] = "def {}(table, context) -> pyarrow.Table"
    default_name: ClassVar[str] = "scalaSparkTransform"

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        with self.running():
            function, context = self.prepared(step)
            return from_python(step.lake, call_with(function, to_python(step.lake, frame, function), context))


class _ManyToMany(_CallsPython, ManyToManyTransformer):
    ignored_settings = "renamed_input_ids"
    signature: ClassVar[str] = "def {}(tables, context) -> dict[str, pyarrow.Table]"

    renamed_input_ids: Mapping[str, str] = {}
    """Other names under which the Python gets inputs."""
    renamed_output_ids: Mapping[str, str] = {}
    """Other names for the results that it gives."""
    override_output_id: str | None = None
    """The name of its only result."""

    def apply(self, step: Step, frames: Mapping[str, Frame]) -> dict[str, Frame]:
        with self.running():
            function, context = self.prepared(step)
            tables = {
                self.renamed_input_ids.get(id_, id_): to_python(step.lake, one, function) for id_, one in frames.items()
            }
            results = call_with(function, tables, context)
            if not isinstance(results, dict):
                results = {step.action.outputs[0]: results}
            if self.override_output_id and len(results) != 1:
                raise RunError(f"overrideOutputId names one result, but {self.python_name} gave {len(results)}")
            return {
                self.override_output_id or self.renamed_output_ids.get(name, name): from_python(step.lake, rows)
                for name, rows in results.items()
            }


class _Class(_CallsPython):
    ignored_settings = "class_name"

    class_name: str
    """The name of the Python function, or of a class with the method `transform`."""


class _Inline(_CallsPython, Described):
    ignored_settings = "code file"

    code: str | None = None
    """Scala, which is not read. The Python function named after the action, with `_` for `-`, is called instead."""
    file: str | None = None
    """Likewise."""

    @property
    def python_name(self) -> str:
        own = f"{super().python_name}_{self.name}".replace("-", "_")
        return own if self.name and find_user_file(self._root, own) else super().python_name

    def prepared(self, step: Step) -> tuple[Any, Context]:
        if sum(isinstance(one, _Inline) and one.python_name == self.python_name for one in step.action.blocks()) > 1:
            hint = f"give each a name, and define {self.python_name}_NAME for it"
            raise ProjectError(f"several transformers would call {self.python_name}", self.origin, hint)
        return super().prepared(step)


class ScalaClassSparkDfTransformer(_Class, _OneToOne):
    """Calls a Python function of the project with an Arrow table, and takes the one that it returns."""


class ScalaClassSparkDfsTransformer(_Class, _ManyToMany):
    """Calls a Python function of the project with Arrow tables by name, and takes those that it returns."""


class ScalaCodeSparkDfTransformer(_Inline, _OneToOne):
    """Inline Scala, in whose place the Python function that is named after the action is called."""


class ScalaCodeSparkDfsTransformer(_Inline, _ManyToMany):
    """Inline Scala over several inputs, replaced likewise."""


class OwnTransformer(OwnType, _OneToOne):
    pass


class OwnManyToManyTransformer(OwnType, _ManyToMany):
    pass
