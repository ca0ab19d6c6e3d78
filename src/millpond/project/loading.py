"""Makes one pipeline of a project's HOCON and its scripts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from millpond.diagnostics import Diagnostic, refuse_errors
from millpond.model import Pipeline
from millpond.model.loading import load_pipeline
from millpond.project.configuration import Configuration
from millpond.render import Tree
from millpond.sql.types import Schema

if TYPE_CHECKING:
    from millpond.sqrl.compiled import Script
    from millpond.stores.store import Lake


class Loaded(NamedTuple):
    """What loading a project gives: its pipeline, its scripts and the mistakes in them."""

    pipeline: Pipeline
    """As much of the pipeline as could be built despite the mistakes."""
    scripts: list[Script]
    diagnostics: list[Diagnostic]

    def without_errors(self) -> Loaded:
        """Gives itself, or raises `ProjectError` if a diagnostic is an error."""
        refuse_errors(self.diagnostics)
        return self


def load_project(
    tree: Tree,
    configuration: Configuration,
    packages: list[str],
    overrides: Sequence[str],
    checking_lake: Callable[[Pipeline], AbstractContextManager[Lake]],
    *,
    confined: bool,
) -> Loaded:
    """Builds the pipeline from the HOCON, and adds the tables of the scripts. Mistakes are collected, not raised."""
    merged, files = configuration
    pipeline, diagnostics = load_pipeline(tree, merged, files, confined=confined)
    pipeline, of_inputs = _with_inputs(pipeline)
    scripts: list[Script] = []
    if packages or tree.find(".sqrl"):
        from millpond.run.check.pipeline import check_pipeline
        from millpond.sqrl.assembly import add_scripts

        def columns_of(declared: Pipeline, id_: str) -> Schema | None:
            from millpond.sqrl.imported import imported_columns

            with checking_lake(declared) as lake:
                return imported_columns(lake, check_pipeline(lake, stored=not confined).columns, id_)

        pipeline, scripts, found = add_scripts(pipeline, tree, packages, overrides, columns_of)
        diagnostics += found
        pipeline, of_inputs = _with_inputs(pipeline)  # Queries may read the tables of scripts too.
    warnings = [warning for file in files for warning in file.warnings]
    pipeline = _with_overlaps(pipeline, checking_lake)
    return Loaded(pipeline, scripts, [*warnings, *diagnostics, *of_inputs, *pipeline.problems()])


def _with_overlaps(pipeline: Pipeline, checking_lake: Callable[[Pipeline], AbstractContextManager[Lake]]) -> Pipeline:
    from millpond.run.places import overlaps_in

    # Opening a lake would load the project's functions, and no path needs them.
    options = pipeline.options.model_copy(update={"python_udfs": {}, "spark_udfs": {}})
    with checking_lake(replace(pipeline, options=options)) as lake:
        return replace(pipeline, overlaps=overlaps_in(lake))


def _with_inputs(pipeline: Pipeline) -> tuple[Pipeline, list[Diagnostic]]:
    if not any(action.infers_inputs for action in pipeline.actions.values()):
        return pipeline, []
    from millpond.project.inferred_inputs import with_inferred_inputs

    return with_inferred_inputs(pipeline)
