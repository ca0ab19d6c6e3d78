"""Gives an action that leaves out `inputIds` the data objects that its queries read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from millpond.actions.custom_data_frame import CustomDataFrameAction
from millpond.actions.transformers.rows import DfTransformerWrapperDfsTransformer
from millpond.actions.transformers.sql import SQLDfsTransformer
from millpond.diagnostics import Diagnostic
from millpond.model import Pipeline, Unavailable
from millpond.run.plan.definitions.sql_tokens import PASTED, scan_query
from millpond.stores.views import sql_names, view_name

_OPTION = re.compile(r"%\{([^{}]*)\}")
_INPUT_OPTION = "inputViewName_"


def with_inferred_inputs(pipeline: Pipeline) -> tuple[Pipeline, list[Diagnostic]]:
    """The pipeline with those inputs filled in, and the mistakes that show on the way."""
    tables = {
        name: id_
        for id_, data_object in pipeline.data_objects.items()
        for name in (*sql_names(data_object), f"{view_name(id_)}_sdltemp")
    }
    actions = dict(pipeline.actions)
    mistakes: list[Diagnostic] = []
    for id_, action in pipeline.actions.items():
        if isinstance(action, CustomDataFrameAction) and action.infers_inputs:
            inferred = action.model_copy(update={"input_ids": _inputs(action, tables, mistakes)})
            if not any(isinstance(one, Unavailable) for one in action.transformers):
                mistakes += inferred.input_problems()
            actions[id_] = inferred
    return replace(pipeline, actions=actions), mistakes


def _inputs(action: CustomDataFrameAction, tables: Mapping[str, str], mistakes: list[Diagnostic]) -> tuple[str, ...]:
    """In the order in which the queries first name them."""
    inputs: list[str] = []
    not_inputs = set(map(view_name, action.recursive_input_ids))
    for transformer in action.transformers:
        reads = []
        obstacle = None
        if isinstance(transformer, SQLDfsTransformer):
            for code in transformer.code.values():
                query = scan_query(_with_options(code, transformer), tables)
                reads += query.reads
                if query.may_read_any:
                    obstacle = "only a run knows the name of a table in this query"
        elif isinstance(transformer, DfTransformerWrapperDfsTransformer):
            reads = [name for name in transformer.sub_feeds_to_apply if tables.get(name.lower()) == name]
        elif not isinstance(transformer, Unavailable) or transformer.reason:
            obstacle = "this transformer is not SQL"
        if obstacle:
            message = f"{action.type} needs 'inputIds', as {obstacle}"
            mistakes.append(Diagnostic(message, transformer.origin, "list all inputs of the action"))
        inputs += [id_ for id_ in reads if view_name(id_) not in not_inputs]
        not_inputs.update(map(view_name, transformer.result_names() or ()))
    return tuple(dict.fromkeys(inputs))


def _with_options(code: str, transformer: SQLDfsTransformer) -> str:
    def value(match: re.Match[str]) -> str:
        name = match[1]
        if name.startswith(_INPUT_OPTION):
            return view_name(name.removeprefix(_INPUT_OPTION))
        return PASTED if name in transformer.runtime_options else transformer.options.get(name, name)

    return _OPTION.sub(value, code)
