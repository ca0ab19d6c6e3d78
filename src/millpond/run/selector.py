"""The grammar of `--feed-sel`: terms such as `startFromActionIds:b,-ids:d`, applied from left to right."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from millpond.diagnostics import ProjectError, suggest
from millpond.model import Action, Pipeline
from millpond.model.graph import reachable

_TERM = re.compile(r"\s*([|&-]?)\s*(?:(\w+):)?(.*?)\s*", re.DOTALL)
_COMMA = re.compile(r"\\.|\[(?:\\.|[^\]])*\]|\{\d*,\d*\}|(,)")  # One inside a class or a count belongs to the pattern.

_Values = Callable[[Pipeline, Action], Iterable[str | None]]
_Follow = Callable[[Pipeline, str], list[str]]


def _layers(pipeline: Pipeline, action: Action) -> list[str | None]:
    return [item.metadata.layer if (item := pipeline.data_objects.get(id_)) else None for id_ in action.outputs]


_PREFIXES: dict[str, tuple[_Values, _Follow | None]] = {
    "feeds": (lambda _, action: [action.metadata.feed], None),
    "names": (lambda _, action: [action.metadata.name], None),
    "ids": (lambda _, action: [action.id], None),
    "layers": (_layers, None),
    "startFromActionIds": (lambda _, action: [action.id], Pipeline.successors),
    "endWithActionIds": (lambda _, action: [action.id], Pipeline.predecessors),
    "startFromDataObjectIds": (lambda _, action: action.inputs, Pipeline.successors),
    "endWithDataObjectIds": (lambda _, action: action.outputs, Pipeline.predecessors),
}


def select(pipeline: Pipeline, selector: str | None) -> set[str]:
    """The ids of the selected actions; with no selector, all."""
    if selector is None:
        return set(pipeline.actions)
    selected: set[str] = set()
    hints: list[str | None] = []
    for term in _terms(selector):
        match = _TERM.fullmatch(term)
        assert match
        operator = match[1]
        prefix = _prefix(match[2] or "feeds")
        if not (matched := _matching(pipeline, prefix, match[3])):
            values = {value for action in pipeline.actions.values() for value in _PREFIXES[prefix][0](pipeline, action)}
            if prefix == "feeds" and match[3] in pipeline.actions:
                hints.append(f"that is an action; select it with ids:{match[3]}")
            hints.append(suggest(match[3], sorted(filter(None, values)), listing=f"the {prefix} are"))
        if operator == "&":
            selected = selected & matched
        elif operator == "-":
            selected = selected - matched
        else:
            selected = selected | matched
    if not selected:
        hint = next(filter(None, hints), "select by id with ids:PATTERN, or leave --feed-sel out to run everything")
        raise ProjectError(f"the feed selector '{selector}' selects no action", hint=hint)
    return selected


def _terms(selector: str) -> Iterator[str]:
    start = 0
    for comma in (match for match in _COMMA.finditer(selector) if match[1]):
        yield selector[start : comma.start()]
        start = comma.end()
    yield selector[start:]


def _prefix(written: str) -> str:
    for prefix in _PREFIXES:
        if prefix.lower() == written.lower():
            return prefix
    raise ProjectError(
        f"unknown prefix '{written}' in the feed selector", hint=suggest(written, _PREFIXES, listing="use")
    )


def _matching(pipeline: Pipeline, prefix: str, pattern: str) -> set[str]:
    try:
        matches = re.compile(pattern, re.IGNORECASE).fullmatch
    except re.error as error:
        message = f"'{pattern}' in the feed selector is no regular expression: {error}"
        raise ProjectError(message, hint="any text is .*") from None
    values_of, follow = _PREFIXES[prefix]
    enough = all if prefix == "layers" else any
    found = [
        action.id
        for action in pipeline.actions.values()
        if enough(value is not None and matches(value) for value in values_of(pipeline, action))
    ]
    return set(reachable(found, partial(follow, pipeline))) if follow else set(found)
