"""A project's coordinators as plain data."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from millpond.diagnostics import Origin
from millpond.oozie.applications import Applications
from millpond.oozie.elements import OozieElement, properties
from millpond.oozie.options import system_options
from millpond.render import Tree


@dataclass(frozen=True)
class Dataset:
    """All but the name are empty where it is defined outside the project."""

    name: str
    uri: str = ""
    frequency: str = ""
    origin: Origin | None = None


@dataclass(frozen=True)
class Coordinator:
    """An Oozie coordinator that the project defines."""

    name: str
    file: str
    origin: Origin
    frequency: str
    start: str
    end: str
    timezone: str
    workflow: str
    """A file of the project, or else the path as written."""
    inputs: tuple[Dataset, ...]
    outputs: tuple[Dataset, ...]


def coordinators(tree: Tree) -> list[Coordinator]:
    """Those that are well-formed XML, in the order of their paths. A `${name}` is replaced where it is known."""
    apps = Applications(tree)
    job_properties = system_options(tree, "oozie")
    found = []
    for file, root in apps.of_kind("coordinator-app").items():
        known = apps.datasets(root)[0]
        path = root.text_of("action", "workflow", "app-path")
        parameters = properties(*root.find("parameters")).items()
        values = {name: entry.text_of("value") for name, entry in parameters if entry.find("value")} | job_properties
        found.append(
            Coordinator(
                file=file,
                origin=root.origin("name"),
                workflow=apps.application(path, "workflow-app") or path,
                inputs=_datasets(root.find("input-events", "data-in"), known),
                outputs=_datasets(root.find("output-events", "data-out"), known),
                **{key: _filled(root.get(key), values) for key in ("name", "frequency", "start", "end", "timezone")},
            )
        )
    return found


def _filled(text: str, values: Mapping[str, str]) -> str:
    return re.sub(r"\$\{(\w+)\}", lambda match: values.get(match[1], match[0]), text)


def _datasets(events: list[OozieElement], known: Mapping[str, OozieElement]) -> tuple[Dataset, ...]:
    return tuple(
        Dataset(name, found.text_of("uri-template"), found.get("frequency"), found.origin())
        if (found := known.get(name))
        else Dataset(name)
        for name in dict.fromkeys(event.get("dataset") for event in events)
    )
