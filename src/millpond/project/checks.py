"""Gathers every kind of check."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from millpond.diagnostics import Diagnostic, ProjectError, errors_in
from millpond.project.declarations import EngineName, ProjectDeclarations
from millpond.run.check.assumed import with_assumed_columns
from millpond.run.check.pipeline import Findings, check_pipeline
from millpond.run.selector import select

_SEVERITIES = ("error", "warning", "note")


def check_project(project: ProjectDeclarations, engine: EngineName | None) -> list[Diagnostic]:
    """Runs every check for each profile. A finding that not all profiles share names those that have it."""
    try:
        profiles = [] if project.named_profile or project.locations else project.profiles
    except ProjectError as error:
        return error.diagnostics
    variants = {name: project.with_profile(name) for name in profiles} if len(profiles) > 1 else {"": project}
    found: dict[str, tuple[Diagnostic, dict[str, None]]] = {}
    for name, variant in variants.items():
        for diagnostic in _check_profile(variant, engine):
            found.setdefault(str(diagnostic), (diagnostic, {}))[1][name] = None
    diagnostics = [
        one if len(names) == len(variants) else replace(one, message=f"{one.message} (profile {', '.join(names)})")
        for one, names in found.values()
    ]
    return sorted(
        diagnostics, key=lambda one: (_SEVERITIES.index(one.severity), one.file or "", one.line or 0, one.column or 0)
    )


def _check_profile(project: ProjectDeclarations, engine: EngineName | None) -> Iterator[Diagnostic]:
    for check in (_pipeline, _templates, _tests, _oozie, _deployment):
        try:
            yield from check(project, engine or project.scheduled_engine)
        except ProjectError as error:
            yield from error.diagnostics


def _pipeline(project: ProjectDeclarations, engine: EngineName) -> list[Diagnostic]:
    pipeline, scripts, loading = project.loaded
    stored = not project.confined
    with project.checking_lake(pipeline, engine) as lake:
        findings = check_pipeline(lake, stored=stored, memory=project.memory)
        if project.confined and project.state.is_relative_to(project.root):  # Its author may have put anything there.
            found = [*loading, *findings.diagnostics]
        else:
            found = [*loading, *with_assumed_columns(lake, findings, project.state, stored=stored)]
    config = project.configuration.merged
    if (scripts or "api" in config.fields) and not errors_in(loading):
        from millpond.api.schema.checks import check

        found += check(config, pipeline, scripts, findings.columns)
    return found


def _templates(project: ProjectDeclarations, engine: EngineName) -> list[Diagnostic]:
    return project.tree.problems(project.data_paths() if project.tree.templated else ())


def _tests(project: ProjectDeclarations, engine: EngineName) -> list[Diagnostic]:
    is_sound = not errors_in(project.loaded.diagnostics)
    if is_sound and not project.locations and any(name.startswith("tests/") for name in project.tree.find(".conf")):
        from millpond.testing.pipelines import cases

        cases(project.pipeline, project.tree)
    return []


def _oozie(project: ProjectDeclarations, engine: EngineName) -> list[Diagnostic]:
    if not project.tree.find(".xml"):
        return []
    from millpond import oozie

    return oozie.check(project.tree)


def _deployment(project: ProjectDeclarations, engine: EngineName) -> list[Diagnostic]:
    if "schedules" not in project.configuration.merged.fields and not (project.root / ".deploy.conf").exists():
        return []
    from millpond.project.deployment.checks import check_deployment

    found = check_deployment(project)
    if engine == "spark" and not errors_in([*found, *project.loaded.diagnostics]):
        found += _beside_spark(project)
    return found


def _beside_spark(project: ProjectDeclarations) -> list[Diagnostic]:
    """The errors in the actions of those schedules that run on DuckDB, while others run on Spark."""
    feeds = [schedule.feed for schedule in project.schedules.values() if schedule.engine == "duckdb"]
    if not feeds or project.scheduled_engine != "spark":
        return []
    selected = {id_ for feed in feeds for id_ in select(project.pipeline, feed)}
    with project.checking_lake(project.pipeline) as lake:
        return errors_in(check_pipeline(lake, to_run=selected, stored=False).diagnostics)


def check_actions(project: ProjectDeclarations, engine: EngineName) -> Findings:
    """Plans every action on inputs that have columns but no rows, to find its columns and its mistakes."""
    with project.checking_lake(project.loaded.pipeline, engine) as lake:
        return check_pipeline(lake, stored=not project.confined)
