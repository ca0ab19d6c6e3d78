"""Transformers that are Spark SQL."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Mapping
from contextlib import suppress
from typing import ClassVar

from millpond.actions.base import Step
from millpond.actions.transformers.base import Described, ManyToManyTransformer, Transformer, WithOptions
from millpond.diagnostics import Diagnostic, Origin, ProjectError, Text, suggest
from millpond.engines import ColumnsUnknownError, Frame
from millpond.model import Local, Unavailable
from millpond.stores.views import sql_names, view_name

_TOKEN = re.compile(r"%\{([^{}]*)\}")


class SQLDfTransformer(WithOptions, Transformer):
    """A query over the action's input, which is named by its id with `_` for `-`, or by `%{inputViewName}`."""

    default_name: ClassVar[str] = "sqlTransform"
    ignored_settings = "file"
    file_setting = ("file", "code")

    code: str = ""
    """Spark SQL. `%{name}` is replaced by an option."""
    file: Local | None = None
    """A `.sql` file that holds the query, in place of `code`. The path starts at the project's folder."""

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        options = {**self.all_options(step), "inputViewName": view_name(name)}
        return _query(step, self.text_of("code"), {name: frame}, options)


class SQLDfsTransformer(WithOptions, ManyToManyTransformer):
    """Queries over the action's inputs and the results of the transformers before it."""

    ignored_settings = "files"
    file_setting = ("files", "code")

    code: Mapping[str, str] = {}
    """Spark SQL by the name of its result, which is an output's id or a name for later transformers to read."""
    files: Mapping[str, Local] = {}
    """Likewise, `.sql` files that hold one query each. The paths start at the project's folder."""

    def result_names(self) -> list[str]:
        return list(self.code)

    def apply(self, step: Step, frames: Mapping[str, Frame]) -> dict[str, Frame]:
        options = self.all_options(step)
        results = {}
        mistakes: list[Diagnostic] = []
        for name in self.code:
            try:
                results[name] = _query(step, self.text_of("code", name), frames, options)
            except ProjectError as error:
                mistakes += error.diagnostics
        if mistakes:
            raise ProjectError(mistakes)
        return results


def _query(step: Step, code: Text, frames: Mapping[str, Frame], options: Mapping[str, str]) -> Frame:
    views: dict[str, Frame] = {}
    objects = step.lake.pipeline.data_objects
    for name, frame in frames.items():
        names = sql_names(objects[name]) if name in objects else [view_name(name)]
        views |= dict.fromkeys([*names, f"{view_name(name)}_sdltemp"], frame)
    tokens = {**options, **{f"inputViewName_{name}": view_name(name) for name in frames}}
    if step.context.phase == "Init":  # An option such as a partition value may only have a value in a run.
        used = {match[1] for match in _TOKEN.finditer(code.value)} - tokens.keys()
        if used & {
            name for block in step.action.blocks() if isinstance(block, WithOptions) for name in block.runtime_options
        }:
            raise ColumnsUnknownError("an option has no value yet")
    query = substitute(code, tokens)
    try:
        return step.engine.sql(query, views)
    except ProjectError:
        if step.action.infers_inputs:  # Any data object may have been meant, so the hint has to choose among all.
            with suppress(ColumnsUnknownError):
                step.engine.sql(query, dict.fromkeys(map(view_name, objects), step.engine.empty(None)) | views)
        raise


def substitute(code: Text, tokens: Mapping[str, str]) -> Text:
    """Pastes options in for `%{name}`, keeping track of where everything else was written."""
    pieces = []
    starts = [0]
    sources = [0]
    unknown = []
    position = 0
    for match in _TOKEN.finditer(code.value):
        if match[1] not in tokens:
            hint = suggest(match[1], tokens, listing="define it in 'options' or 'runtimeOptions'; there are")
            unknown.append(Diagnostic(f"unknown option '{match[1]}'", code.locate(match.start()), hint))
        for piece, source in (
            (code.value[position : match.start()], match.start()),
            (tokens.get(match[1], ""), match.end()),
        ):
            pieces.append(piece)
            starts.append(starts[-1] + len(piece))
            sources.append(source)
        position = match.end()
    if unknown:
        raise ProjectError(unknown)

    def locate(index: int) -> Origin | None:
        piece = bisect_right(starts, index) - 1
        is_pasted = piece % 2 == 1
        return code.locate(sources[piece] + (0 if is_pasted else index - starts[piece]))

    return Text("".join(pieces) + code.value[position:], locate) if pieces else code


def is_python(one: Described) -> bool:
    """Whether a transformer is the project's or another package's code, and not SQL."""
    is_script = isinstance(one, WithOptions) and not isinstance(one, SQLDfTransformer | SQLDfsTransformer)
    return is_script or isinstance(one, Unavailable) or not type(one).__module__.startswith("millpond.")
