"""What `check` and `compile` ask of the API."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from millpond import hocon
from millpond.api.operations.settings import operation_settings
from millpond.api.schema.generating import generate
from millpond.api.schema.section import read_section, service_of_section
from millpond.api.schema.service import joined, service_of
from millpond.api.transport.package_auth import tokens_of
from millpond.diagnostics import Diagnostic, ProjectError
from millpond.model import Pipeline
from millpond.sql.types import UNKNOWN, Schema, holds
from millpond.sqrl.compiled import Script


def schema_text(script: Script) -> str:
    """The generated schema, from which a hand-written one can start."""
    return generate(service_of(script, generated=True))


def check(
    config: hocon.Object, pipeline: Pipeline, scripts: Sequence[Script], columns: Mapping[str, Schema | None]
) -> list[Diagnostic]:
    """What keeps only `serve` from starting is a warning. `columns` are by data object, where they are known."""
    found: list[Diagnostic] = []
    try:
        services = [service_of(script) for script in scripts]
        if section := read_section(config, pipeline):
            known = {id_: schema for id_, schema in columns.items() if schema and not holds(schema, UNKNOWN)}
            services.append(service_of_section(section, pipeline, known))
        is_whole = not section or len(services[-1].queries) == len(section.tables)
        if section:
            apis = [(joined(services), scripts)]
        else:
            apis = [(service, [script]) for service, script in zip(services, scripts, strict=True)]
        for service, its_scripts in apis:
            settings = operation_settings(its_scripts)
            if not (service.written or settings.files):
                generate(service)
            elif is_whole:
                from millpond.api.operations.endpoints import endpoints_of
                from millpond.api.schema.building import build_schema

                endpoints_of(build_schema(service), service, settings)
    except ProjectError as error:
        found += error.diagnostics
    for script in scripts:
        try:
            tokens_of(script.package)
        except ProjectError as error:
            found += [replace(one, severity="warning") for one in error.diagnostics]
    return found
