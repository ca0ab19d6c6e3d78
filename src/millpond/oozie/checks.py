"""Everything that can be said of a project's Oozie files without a server."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache

from millpond.diagnostics import Diagnostic, ProjectError, errors_in, suggest
from millpond.oozie import schemas
from millpond.oozie.applications import DEFAULT_NAMES, Applications
from millpond.oozie.coordination import check_bundle, check_coordinator, check_datasets
from millpond.oozie.elements import OozieElement, properties
from millpond.oozie.graph import Graph
from millpond.oozie.links import Links
from millpond.oozie.options import system_options
from millpond.oozie.structure import check_element, check_structure
from millpond.render import Tree

_LARGEST_WORKFLOW = 100_000
_FORK_SWITCH = "oozie.wf.validate.ForkJoin"
_FORK_SWITCH_OFF = re.compile(rf"(?m)^[ \t]*{re.escape(_FORK_SWITCH)}\s*[=:]\s*(?i:false)")


def check(tree: Tree) -> list[Diagnostic]:
    try:
        apps = Applications(tree)
        job_properties = system_options(tree, "oozie") if apps.roots else {}
        links = Links(apps, job_properties)
        forks_are_free = cache(lambda: _forks_are_free(apps, job_properties))
        found = [problem for root in apps.roots.values() for problem in _check_file(root, links, forks_are_free)]
    except ProjectError as error:
        return error.diagnostics
    # One mistake in a plugin's template shows in the output of every plug.
    unique = {(found.message, str(found.origin)): found for found in reversed([*apps.problems, *found])}
    return list(unique.values())[::-1]


def _check_file(root: OozieElement, links: Links, forks_are_free: Callable[[], bool]) -> Iterator[Diagnostic]:
    if root.name == "datasets":
        yield from _check_datasets_file(root)
        yield from links.check(root)
        return
    if root.name not in DEFAULT_NAMES:
        yield Diagnostic(f"Oozie has no <{root.name}>", root.origin(), suggest(root.name, DEFAULT_NAMES))
        return
    yield from (structure := list(check_structure(root)))
    if errors_in(structure):
        return
    for name in root.find("parameters", "property", "name"):
        if not name.text:
            yield Diagnostic("this parameter has no name", name.origin())
    if root.name == "workflow-app":
        yield from _check_workflow(root, forks_are_free)
    else:
        yield from check_coordinator(root) if root.name == "coordinator-app" else check_bundle(root)
    yield from links.check(root)


def _check_datasets_file(root: OozieElement) -> Iterator[Diagnostic]:
    """Oozie holds these against no schema, so order and names are free."""
    if root.namespace:
        yield Diagnostic("Oozie sees no dataset in a file with a namespace", root.origin("xmlns"), "remove the xmlns")
    for child in root.children:
        if child.name == "dataset":
            for found in check_element(child, "datasets", schemas.namespaces("coordinator")[-1]):
                yield found if " needs " in found.message else replace(found, severity="warning")
        elif child.name not in ("include", "async-dataset"):
            hint = suggest(child.name, ("dataset", "include"))
            yield Diagnostic(f"Oozie ignores <{child.name}> in <datasets>", child.origin(), hint, "warning")
    yield from check_datasets(root)


def _check_workflow(root: OozieElement, forks_are_free: Callable[[], bool]) -> Iterator[Diagnostic]:
    if len(root.source.text) > _LARGEST_WORKFLOW:
        message = f"by default, Oozie refuses a workflow of more than {_LARGEST_WORKFLOW:,} bytes"
        yield Diagnostic(message, root.origin(), "move a part into a sub-workflow", "warning")
    graph = Graph(root)
    yield from (broken := list(graph.check()))
    for found in () if broken else graph.check_forks():
        yield replace(found, severity="warning") if forks_are_free() else found


def _forks_are_free(apps: Applications, job_properties: Mapping[str, str]) -> bool:
    """Whether any job turns the fork rules off. The switch is inherited along paths that may be unknown."""
    defaults = (apps.read(name) for name in apps.files if name.endswith("config-default.xml"))
    blocks = [block for root in (*apps.roots.values(), *filter(None, defaults)) for block in root.walk()]
    values = [entry.text_of("value") for block in blocks if (entry := properties(block).get(_FORK_SWITCH))]
    in_files = any(map(_FORK_SWITCH_OFF.search, apps.properties_files.values()))
    return in_files or "false" in map(str.lower, [*values, job_properties.get(_FORK_SWITCH, "")])
