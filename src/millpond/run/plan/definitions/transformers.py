"""Follows rows through an action's transformers, so that each result depends only on the steps that make it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from millpond.actions.base import Runnable
from millpond.actions.transformers.base import Described, ManyToManyTransformer, Transformer, WithOptions
from millpond.actions.transformers.sql import SQLDfsTransformer, SQLDfTransformer
from millpond.run.plan.definitions.derivation import Derivation, OpenColumn, StepNotes, derive, digest
from millpond.run.plan.definitions.select_lists import passes_new_columns, split_query
from millpond.run.plan.definitions.settings import Describer
from millpond.run.plan.definitions.sql_tokens import PASTED, scan_query
from millpond.stores.store import Lake
from millpond.stores.views import sql_names, view_name

if TYPE_CHECKING:
    from millpond.actions.transformers.columns import ColumnsTransformer

_OPTION = re.compile(r"%\{([^{}]*)\}")
_WORD = re.compile(r"\w+")
_UNNAMED = ""
"""Among the frames, stands for the results of Python, whose names only a run tells."""

Frames = dict[str, Derivation]


class TransformerChain:
    """Derives the results of one action's transformers from its inputs."""

    def __init__(self, lake: Lake, action: Runnable, new_describer: Callable[[], Describer]) -> None:
        self._lake = lake
        self._action = action
        self._new_describer = new_describer

    def results(self, transformers: Sequence[Described], inputs: Frames, outputs: Sequence[str]) -> list[Derivation]:
        """The rows for each of these outputs."""
        if isinstance(transformers[0], Transformer):
            [(name, rows)] = inputs.items()
            for transformer in transformers:
                assert isinstance(transformer, Transformer)
                rows = self._one_to_one(transformer, rows, name)
                name = transformer.name or transformer.default_name
            return [rows]
        frames = dict(inputs)
        made: Frames = {}
        for transformer in transformers:
            assert isinstance(transformer, ManyToManyTransformer)
            results = self._many_to_many(transformer, frames)
            frames |= results
            made |= {view_name(name): rows for name, rows in results.items()}
        return [made[view_name(id_)] for id_ in outputs if view_name(id_) in made]

    def _one_to_one(self, transformer: Transformer, rows: Derivation, name: str) -> Derivation:
        if isinstance(transformer, SQLDfTransformer):
            return self._query(transformer, transformer.code, {name: rows}, {"inputViewName": view_name(name)})
        from millpond.actions.transformers.columns import ColumnsTransformer
        from millpond.actions.transformers.rows import DeduplicateTransformer

        if isinstance(transformer, ColumnsTransformer):
            return self._columns(transformer, rows)
        if transformer.effect == "none":
            return rows
        describer = self._new_describer()
        settings = self._settings(transformer, describer)
        if isinstance(transformer, DeduplicateTransformer) and not transformer.primary_key_columns:
            settings.append(list(self._lake.store(self._action.outputs[0]).primary_key))
        rows = rows.mentioning(_WORD.findall(str(settings))) if transformer.effect == "by column" else rows.closed()
        return derive([rows], describer.notes, settings, settings)

    def _many_to_many(self, transformer: ManyToManyTransformer, frames: Frames) -> Frames:
        if isinstance(transformer, SQLDfsTransformer):
            return {name: self._query(transformer, code, frames, {}) for name, code in transformer.code.items()}
        from millpond.actions.transformers.rows import DfTransformerWrapperDfsTransformer

        if isinstance(transformer, DfTransformerWrapperDfsTransformer):
            names = [name for name in transformer.sub_feeds_to_apply or frames if name in frames or _UNNAMED in frames]
            return {
                name: self._one_to_one(transformer.transformer, frames.get(name) or frames[_UNNAMED], name)
                for name in names
            }
        describer = self._new_describer()
        renamed = transformer.optional_setting("renamed_input_ids", dict) or {}
        given = {renamed.get(name, name): rows.closed() for name, rows in frames.items()}
        settings = [self._settings(transformer, describer), sorted(given)]
        everything = derive([given[name] for name in sorted(given)], describer.notes, settings, settings)
        outputs = self._action.declared_outputs
        results = {}
        for name in transformer.result_names() or (_UNNAMED, *frames, *outputs):
            # The only output needs no name to be told apart, and so it can be given another.
            label = _UNNAMED if [name] == outputs else name
            results[name] = derive([everything], StepNotes(), label, label)
        return results

    def _settings(self, transformer: Described, describer: Describer) -> list[object]:
        """The definition of a transformer that is not looked into."""
        settings = describer.block(transformer)
        if isinstance(transformer, WithOptions):
            options = sorted(transformer.runtime_options.items())
            settings += [(name, describer.run_expression(text)) for name, text in options]
        if transformer.is_script:
            script = describer.python.script(transformer, "file", "code")
            settings.append(describer.code(script, transformer.optional_setting("options", dict) or {}))
        return settings

    def _query(self, transformer: WithOptions, code: str, frames: Frames, built_in: Mapping[str, str]) -> Derivation:
        describer = self._new_describer()
        if "%{" in code:
            views = {f"inputViewName_{name}": view_name(name) for name in frames}
            options = {**built_in, **views}
            code = _OPTION.sub(
                lambda found: options.get(found[1]) or self._option(transformer, found[1], describer), code
            )
        query = scan_query(code, self._tables(frames))
        names = [*query.reads, *(name for name in frames if query.may_read_any or name == _UNNAMED)]
        reads = [frames[name] for name in names]
        describer.notes.sql.append(digest(query.tokens))
        tokens = describer.with_functions(query.tokens)
        split = split_query(tokens, [column for rows in reads for column in rows.columns])
        if any(rows.columns for rows in reads) and not passes_new_columns(tokens):
            reads = [rows.closed() for rows in reads]
        settings = describer.block(transformer, without=("code", "options"))
        core = (split.core, settings) if _sets_more_than_type(settings) else split.core
        return derive(reads, describer.notes, (tokens, settings), core, split.columns)

    def _option(self, transformer: WithOptions, name: str, describer: Describer) -> str:
        """What stands in a query for `%{name}`."""
        value = transformer.options.get(name)
        if name in transformer.runtime_options:
            return PASTED + digest(describer.run_expression(transformer.runtime_options[name]), value)
        if value is None and name == "outputDataObjectId":
            return self._action.outputs[0]
        return name if value is None else value

    def _tables(self, frames: Frames) -> dict[str, str]:
        """By each name that a query may use, the frame that it stands for."""
        objects = self._lake.pipeline.data_objects
        tables: dict[str, str] = {}
        for name in filter(None, frames):
            names = sql_names(objects[name]) if name in objects else [view_name(name)]
            tables |= dict.fromkeys([*names, f"{names[0]}_sdltemp"], name)
        return tables

    def _columns(self, transformer: ColumnsTransformer, rows: Derivation) -> Derivation:
        describer = self._new_describer()
        expressions = chain(
            ((name, "run", describer.run_expression(text)) for name, text in transformer.additional_columns.items()),
            (
                (name, "row", describer.expression(text))
                for name, text in transformer.additional_derived_columns.items()
            ),
        )
        for name, scope, expression in expressions:
            words = expression.replace("`", "").lower().split()
            step = (name, scope, expression)
            replaces = name.lower() in words or any(column.name == name.lower() for column in rows.columns)
            if replaces or ("*" in words and not passes_new_columns(words)):
                rows = derive([rows.mentioning(words) if replaces else rows.closed()], describer.notes, step, step)
                continue
            used = [column.digest for column in rows.columns if column.name in words]
            column = OpenColumn(name.lower(), digest(step, used), may_replace=True)
            rows = derive([rows], describer.notes, step, None, [column])
        settings = describer.block(transformer, without=("additional_columns", "additional_derived_columns"))
        if _sets_more_than_type(settings):
            rows = rows.mentioning([*transformer.renamed_columns, *transformer.dropped_columns])
            rows = derive([rows], describer.notes, settings, settings)
        return rows


def _sets_more_than_type(settings: Sequence[object]) -> bool:
    return len(settings) > 1
