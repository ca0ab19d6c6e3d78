"""Holds elements against the rules of their schema."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from millpond.diagnostics import Diagnostic, suggest
from millpond.oozie import schemas
from millpond.oozie.elements import OozieElement

_SCHEMA_INSTANCE = "http://www.w3.org/2001/XMLSchema-instance "
_MANY = sys.maxsize
_COUNTS = {"": (1, 1), "?": (0, 1), "*": (0, _MANY), "+": (1, _MANY), "++": (2, _MANY)}
_LABELS = {"#action": "an action with its own xmlns", "#sla": "<sla:info>"}
_TYPES = {
    "node": (re.compile(r"[A-Za-z_][-\w]*", re.ASCII), "letters, digits, - and _, starting with a letter or _"),
    "name": (re.compile(r"[A-Za-z][-\w]*", re.ASCII), "letters, digits, - and _, starting with a letter"),
    "boolean": (re.compile(r"\s*(true|false|0|1)\s*"), "true or false"),
    "integer": (re.compile(r"\s*[-+]?[0-9]+\s*"), "a whole number"),
    "count": (re.compile(r"\+?[0-9]+"), "a whole number, written out"),
}


class _Slot(NamedTuple):
    counts: dict[str, tuple[int, int]]
    mixed: bool

    @property
    def required(self) -> bool:
        return all(least for least, _ in self.counts.values())

    def __str__(self) -> str:
        return " or ".join(_LABELS.get(name, f"<{name}>") for name in self.counts)


class _Rule(NamedTuple):
    attributes: dict[str, str]
    required: list[str]
    forms: list[list[_Slot]]
    names: dict[str, None]
    text: str | None


@cache
def _compile(written: str) -> _Rule:
    attributes: dict[str, str] = {}
    required: list[str] = []
    forms: list[list[_Slot]] = [[]]
    text = None
    for word in written.split():
        name, _, kind = word.partition(":")
        if name.startswith("@"):
            attributes[name.strip("@?")] = kind
            required += [] if name.endswith("?") else [name[1:]]
        elif name == "#text":
            text = kind
        elif name == "/":
            forms.append([])
        else:
            mixed = name.startswith("(")
            choices = re.findall(r"([\w#.-]+)([?*+]*)", name)
            forms[-1].append(_Slot({child: _COUNTS["*" if mixed else count] for child, count in choices}, mixed))
    names = dict.fromkeys(child for form in forms for slot in form for child in slot.counts)
    return _Rule(attributes, required, forms, names, text)


def check_structure(root: OozieElement) -> Iterator[Diagnostic]:
    """Checks an application, an action or an SLA block by the schema that its `xmlns` names."""
    known = schemas.namespaces(schemas.FAMILY_OF_ROOT[root.name])
    if root.namespace in known:
        yield from check_element(root, "", root.namespace)
        return
    problem = f"the unknown schema '{root.namespace}'" if root.namespace else "no schema"
    hint = f"set xmlns to one of: {', '.join(known)}"
    yield Diagnostic(f"<{root.name}> names {problem}", root.origin("xmlns"), hint)


def _rule(schema: str, parent: str, name: str) -> _Rule:
    table = schemas.rules(schema)
    return _compile(table.get(f"{parent}/{name}", table.get(name, "#text")))


def check_element(element: OozieElement, parent: str, schema: str) -> Iterator[Diagnostic]:
    rule = _rule(schema, parent, element.name)
    if element.attributes or rule.required:
        yield from _check_attributes(element, parent, schema, rule)
    if rule.text is None and (element.text if rule.names else element.pieces):
        hint = None if element.text else f"not even spaces or line breaks: write <{element.name} .../>"
        yield Diagnostic(f"<{element.name}> cannot hold text", element.text_origin(), hint)
    elif rule.text and not _TYPES[rule.text][0].fullmatch(element.text):
        yield Diagnostic(f"<{element.name}> must be {_TYPES[rule.text][1]}", element.text_origin())
    if not rule.names and not element.children:
        return
    keys = [_key(child, element, rule) for child in element.children]
    if misplaced := _check_order(element, keys, rule, parent, schema):
        yield misplaced
    for child, key in zip(element.children, keys, strict=True):
        if key in rule.names and key.startswith("#"):
            yield from _check_foreign(child, key, schema)
        elif key in rule.names:
            yield from check_element(child, element.name, schema)


def _key(child: OozieElement, parent: OozieElement, rule: _Rule) -> str:
    if child.namespace == parent.namespace:
        return child.name
    if child.name == "info":
        return "#sla"
    return "#action" if child.namespace and "#action" in rule.names else f"{child.namespace} {child.name}"


def _check_foreign(element: OozieElement, key: str, schema: str) -> Iterator[Diagnostic]:
    if key == "#sla" and element.namespace not in (taken := schemas.sla_namespaces(schema)):
        hint = f"it takes {' or '.join(taken)}"
        yield Diagnostic(f"{schema} takes no SLA of schema '{element.namespace}'", element.origin(), hint)
    elif element.name in schemas.FAMILY_OF_ROOT:
        yield from check_structure(element)
    elif own := next(
        (name for name, family in schemas.FAMILY_OF_ROOT.items() if family in element.namespace.split(":")), None
    ):
        yield Diagnostic(f"{element.namespace} has no <{element.name}>", element.origin(), f"did you mean <{own}>?")
    else:
        message = f"<{element.name}> is not one of Oozie's own actions, so it is not checked"
        yield Diagnostic(message, element.origin(), "the server needs an extension for it", "warning")


def _check_attributes(element: OozieElement, parent: str, schema: str, rule: _Rule) -> Iterator[Diagnostic]:
    missing = [name for name in rule.required if name not in element.attributes]
    for name, value in element.attributes.items():
        if name not in rule.attributes and not name.startswith(_SCHEMA_INSTANCE):
            hint = _other_versions(schema, parent, element.name, f"@{name}") or suggest(
                name, rule.attributes, listing="its attributes"
            )
            missing = [other for other in missing if not suggest(name, [other])]  # One typo is one error.
            yield Diagnostic(f"<{element.name}> has no attribute '{name}'", element.origin(name), hint)
        elif (kind := rule.attributes.get(name)) and not _TYPES[kind][0].fullmatch(value):
            yield Diagnostic(f'{name}="{value}" must be {_TYPES[kind][1]}', element.origin(name))
    for name in missing:
        yield Diagnostic(f"<{element.name}> needs the attribute '{name}'", element.origin())


def _other_versions(schema: str, parent: str, element: str, part: str) -> str | None:
    for other in schemas.namespaces(schema.split(":")[2]):
        rule = _rule(other, parent, element)
        if part in rule.names or (part.startswith("@") and part[1:] in rule.attributes):
            return f"it exists in {other}, and this is {schema}"
    return None


def _check_order(element: OozieElement, keys: list[str], rule: _Rule, parent: str, schema: str) -> Diagnostic | None:
    """The first child that is out of place, or the first that is missing."""
    for child, key in zip(element.children, keys, strict=True):
        if key not in rule.names:
            return _unknown_child(element, child, key, rule, parent, schema)
    fitting = (form for form in rule.forms if (keys[0] in form[0].counts if keys and form else not keys and not form))
    slots = next(fitting, rule.forms[0])
    at = 0
    for slot in slots:
        start = at
        first = keys[at] if at < len(keys) else ""
        least, most = slot.counts.get(first, (slot.required, 0))
        while at < len(keys) and at - start < most and (keys[at] in slot.counts if slot.mixed else keys[at] == first):
            at += 1
        if at - start >= least:
            continue
        if at < len(keys) and not slot.counts.keys().isdisjoint(keys[at:]):
            break
        amount = "at least two of " if least > 1 or any(n > 1 for n, _ in slot.counts.values()) else ""
        return Diagnostic(f"<{element.name}> needs {amount}{slot}", element.origin())
    if at == len(keys):
        return None
    child = element.children[at]
    problem = "is repeated" if at and keys[at - 1] == keys[at] else "is out of place"
    order = ", ".join(map(str, slots))
    return Diagnostic(f"<{child.name}> {problem} in <{element.name}>", child.origin(), f"the order is: {order}")


def _unknown_child(
    element: OozieElement, child: OozieElement, key: str, rule: _Rule, parent: str, schema: str
) -> Diagnostic:
    family = schemas.FAMILY_OF_ROOT.get(child.name)
    hint: str | None
    if "#action" in rule.names and family:
        hint = f'give it its schema: xmlns="{schemas.namespaces(family)[-1]}"'
    elif child.name in rule.names:
        hint = f"it is in the namespace '{child.namespace}', and <{element.name}> in '{element.namespace}'"
    else:
        hint = _other_versions(schema, parent, element.name, key) or suggest(
            child.name, (name for name in rule.names if name not in _LABELS), listing="it can hold"
        )
    return Diagnostic(f"<{element.name}> cannot hold <{child.name}>", child.origin(), hint)
