"""Transformers that are PySpark scripts."""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial, reduce
from typing import Any, ClassVar, NamedTuple

from millpond.actions.pyspark.columns import PYSPARK, Emulated
from millpond.actions.pyspark.data_frames import DataFrame, SparkSession
from millpond.actions.step import Step
from millpond.actions.transformers.base import ManyToManyTransformer, Transformer, WithOptions
from millpond.diagnostics import Diagnostic, ProjectError, RunError
from millpond.engines import ColumnsUnknownError, Frame
from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.model.user_blocks import code_of, code_problems
from millpond.model.user_code import Code, user_errors

_HARMLESS_MODULES = {"pyspark", "collections", "datetime", "functools", "itertools", "json", "math", "re", "typing"}
_HARMFUL_NAMES = {"open", "exec", "eval", "input", "__import__"}


class _Runtime(NamedTuple):
    session: Any
    wrap: Callable[[Frame], Any]
    unwrap: Callable[[Any], Frame]
    imports: Callable[..., Any]
    reporting: Callable[[], AbstractContextManager[None]]


class SparkContext(Emulated):
    """Stands in for PySpark's `SparkContext`."""

    def __getattr__(self, name: str) -> Any:
        raise ProjectError("scripts have no SparkContext, as Spark Connect offers none", hint="use `session`")


class _Script(WithOptions):
    ignored_settings = "code file"

    code: str | None = None
    """The script. Blanks and a `|` at the start of a line are removed."""
    file: str | None = None
    """A file in the project that holds the script."""

    def problems(self) -> Iterator[Diagnostic]:
        return code_problems(self, "file", "code")

    def run(self, step: Step, setter: str, given: Callable[[_Runtime], dict[str, Any]]) -> dict[str, Frame]:
        """What the script passes to `setter`, as frames by name."""
        is_check = step.context.phase == "Init"
        code = None if any(self.problems()) else code_of(self, "file", "code")
        if not code or (is_check and not _can_be_tried(step, code)):
            raise ColumnsUnknownError("only running the script tells its columns")
        runtime = _runtime(step)
        results: list[Any] = []
        say = (lambda *_, **__: None) if is_check else partial(print, file=sys.stderr)
        names = {
            **given(runtime),
            **dict.fromkeys(("session", "sqlContext"), runtime.session),
            "sc": SparkContext(),
            "options": self.all_options(step),
            setter: results.append,
            "__builtins__": {**vars(builtins), "__import__": runtime.imports, "print": say},
        }
        root = step.lake.root
        with user_errors(root, "the script", self.origin, code, ProjectError if is_check else RunError):
            with runtime.reporting():
                code.execute(root, names)
            if not results:
                raise ProjectError(f"the script never calls {setter}")
            outputs = results[-1] if isinstance(results[-1], dict) else {"": results[-1]}
            return {name: runtime.unwrap(rows) for name, rows in outputs.items()}


class PythonCodeDfTransformer(_Script, Transformer):
    """A PySpark script that gets `inputDf`, `session`, `options` and `dataObjectId`, and calls `setOutputDf(df)`."""

    is_script = True
    default_name: ClassVar[str] = "pythonSparkTransform"

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        [result] = self.run(
            step, "setOutputDf", lambda runtime: {"inputDf": runtime.wrap(frame), "dataObjectId": step.action.inputs[0]}
        ).values()
        return result


class PythonCodeDfsTransformer(_Script, ManyToManyTransformer):
    """A PySpark script that gets the dict `inputDfs`, `session` and `options`, and calls `setOutputDfs(dict)`."""

    is_script = True

    def apply(self, step: Step, frames: Mapping[str, Frame]) -> dict[str, Frame]:
        return self.run(
            step, "setOutputDfs", lambda runtime: {"inputDfs": {n: runtime.wrap(f) for n, f in frames.items()}}
        )


def _can_be_tried(step: Step, code: Code) -> bool:
    """`check` runs a script on no rows, but only one that reaches for nothing besides Spark."""
    nodes = list(ast.walk(code.parse()))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    is_harmless = {module.partition(".")[0] for module in modules} <= _HARMLESS_MODULES and not any(
        isinstance(node, ast.Name) and node.id in _HARMFUL_NAMES for node in nodes
    )
    return is_harmless and step.engine.session.engine == "duckdb" and not step.lake.pipeline.confined


def _runtime(step: Step) -> _Runtime:
    if isinstance(step.engine, DuckDBEngine):
        session = SparkSession(step.engine)
        return _Runtime(session, partial(DataFrame, session), lambda rows: rows._frame, _emulated_import, nullcontext)
    engine: Any = step.engine
    return _Runtime(engine.spark, engine.to_dataframe, engine.from_dataframe, __import__, engine.reporting)


def _emulated_import(name: str, globals_: Any = None, locals_: Any = None, names: Any = (), level: int = 0) -> Any:
    package, *path = name.split(".")
    if package != "pyspark":
        return __import__(name, globals_, locals_, names, level)
    module = reduce(getattr, path, PYSPARK)
    return module if names else PYSPARK
