"""Mistakes in the `schedules` section and in `.deploy.conf`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from millpond.diagnostics import Diagnostic, ProjectError, errors_in, suggest
from millpond.model import Pipeline
from millpond.project.declarations import ProjectDeclarations
from millpond.project.deployment.deploy_file import DEFAULT_PROFILE, STARTS, Target, TargetSettings, read_targets
from millpond.project.deployment.schedules import Schedule, read_schedules
from millpond.run.selector import select


def check_deployment(project: ProjectDeclarations) -> list[Diagnostic]:
    """Checks the schedules and `.deploy.conf`, also against the actions and profiles that they name."""
    schedules, found = read_schedules(project.configuration.merged)
    pipeline, _, mistakes = project.loaded
    if not errors_in(mistakes):
        found += (problem for schedule in schedules.values() for problem in _check_schedule(schedule, pipeline))
    try:
        targets = read_targets(project.tree)
    except ProjectError as error:
        return found + error.diagnostics
    profiles = project.profiles or [DEFAULT_PROFILE]
    for target, settings in targets.items():
        if settings.autodeploy and settings.autodeploy not in profiles:
            hint = suggest(settings.autodeploy, profiles, listing="the profiles are")
            found.append(settings.problem("autodeploy", f"unknown profile '{settings.autodeploy}'", hint))
        if settings.autodeploy not in (None, "", project.profile or DEFAULT_PROFILE):
            continue  # Names may differ between profiles.
        # Commands that are done may speak of something that has since been removed.
        found += (
            replace(one, severity="warning") if settings.done and not settings.every_push else one
            for one in unknown_names(project, target, settings)
        )
    return found


def _check_schedule(schedule: Schedule, pipeline: Pipeline) -> Iterator[Diagnostic]:
    try:
        actions = [pipeline.actions[id_] for id_ in sorted(select(pipeline, schedule.feed))]
    except ProjectError as error:
        yield from (replace(one, origin=schedule.origin_of("feed")) for one in error.diagnostics)
        return
    if not actions:
        yield Diagnostic("there is no action for this schedule to run", schedule.origin)
    stores = (pipeline.data_objects[id_] for action in actions for id_ in action.inputs + action.outputs)
    columns = [column for store in stores for column in getattr(store, "partition_columns", ())]
    for column in schedule.partition_values:
        if actions and column.lower() not in map(str.lower, columns):
            message = f"no data object of this schedule is partitioned by '{column}'"
            hint = suggest(column, columns, listing="partition columns")
            yield Diagnostic(message, schedule.origin_of("partition_values", column), hint)
    secrets = [schedule.remote, schedule.on_failure.webhook if schedule.on_failure else None]
    yield from filter(None, (pipeline.secrets.problem(secret) for secret in secrets if secret))


def unknown_names(project: ProjectDeclarations, target: Target, settings: TargetSettings) -> Iterator[Diagnostic]:
    """Only what is started has to be in the project: a job of an earlier release can still be killed."""
    commands = settings.commands()
    known: Mapping[str, int]
    if target == "oozie":
        from millpond.oozie import coordinators

        kind = "coordinator"
        known = Counter(one.name for one in coordinators(project.tree)) if commands else {}
    else:
        section = project.configuration.merged.fields.get("schedules")
        kind = "schedule"
        known = dict.fromkeys(getattr(section, "fields", ()), 1)
    for name, words in commands.items():
        needed = STARTS.intersection(words) if target == "oozie" else set(words) - {"kill"}
        if needed and name not in known:
            yield settings.about(name, f"there is no {kind} '{name}'", suggest(name, known, listing=f"{kind}s"))
        elif needed and known[name] > 1:
            yield settings.about(name, f"{known[name]} coordinators are called '{name}'", "give each a name of its own")
