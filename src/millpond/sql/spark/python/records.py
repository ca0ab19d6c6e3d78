"""One record of CSV or XML inside a column, as Spark's parsers read it."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from millpond.diagnostics import import_extra
from millpond.sql import types as t
from millpond.sql.ddl import parse_type
from millpond.sql.spark.translation.coercion import BITS, FLOATS, is_numeric

_NUMBER = re.compile(r"[+-]?(?:[\d,]+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_TEXT_FIELD = "_VALUE"


def csv_fields(line: str, separator: str, quote: str, escape: str) -> list[str | None]:
    """An empty field is null unless it is quoted. One with a stray quote keeps its quotes."""
    field = _csv_field(separator, quote, escape)
    fields: list[str | None] = []
    position = 0
    while position <= len(line):
        match = field.match(line, position)
        assert match
        if match["quoted"] is None:
            fields.append(match[0] or None)
        else:
            text = re.sub(f"{re.escape(escape)}([{re.escape(quote + escape)}])", r"\1", match["quoted"])
            fields.append(quote + text + quote + match["rest"] if match["rest"].strip() else text)
        position = match.end() + len(separator)
    return fields


@lru_cache(maxsize=16)
def _csv_field(separator: str, quote: str, escape: str) -> re.Pattern[str]:
    separator, quote, escape = map(re.escape, (separator, quote, escape))
    plain = f"(?:(?!{separator}).)*"
    quoted = f"{quote}(?P<quoted>(?:{escape}[{quote}{escape}]|[^{quote}])*+){quote}?(?P<rest>{plain})"
    return re.compile(f"{quoted}|{plain}", re.DOTALL)


def _parse_xml(document: str) -> Any:
    etree = import_extra("lxml.etree", extra="xml")
    parser = etree.XMLParser(resolve_entities="internal", encoding="utf-8", remove_pis=True)
    try:
        return etree.fromstring(document.encode(), parser)
    except etree.XMLSyntaxError as error:
        raise ValueError(f"'{document[:80]}' is not XML: {error}") from None


def _evaluated(document: str, path: str) -> Any:
    """Spark's XPath knows no namespaces, and starts above the root element."""
    etree = import_extra("lxml.etree", extra="xml")
    root = _parse_xml(document)
    for element in root.iter("*"):
        element.tag = element.tag.rpartition("}")[2]
    try:
        return root.getroottree().xpath(path)
    except etree.XPathError as error:
        raise ValueError(f"the XPath cannot be evaluated: {error}") from None


def xpath_nodes(document: str, path: str) -> list[str | None] | None:
    """The value of each text or attribute. An element has none."""
    if not document:
        return None
    found = _evaluated(document, path)
    if not isinstance(found, list):
        raise ValueError("xpath takes a path that selects nodes: use xpath_string")
    return [str(node) if isinstance(node, str) else None for node in found]


def xpath_scalar(document: str, path: str) -> str | None:
    return str(_evaluated(document, path)) if document else None


def xpath_number(document: str, path: str) -> float | None:
    """Unlike lxml, Java reads no exponent."""
    if not document:
        return None
    found = _evaluated(document, path)
    if isinstance(found, bool | float):
        return float(found)
    text = _evaluated(document, f"string({path})").strip()
    return float(text if re.fullmatch(r"-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)", text) else "nan")


class _BadValueError(Exception):
    """A text is not of its field's type."""


def xml_as_json(document: str, ddl: str) -> str:
    """What the schema takes from the document, with every scalar as text."""
    schema = parse_type(ddl)
    assert isinstance(schema, t.StructType)
    fields: dict[str, Any] = {}
    with suppress(ValueError, _BadValueError):  # Spark keeps the fields before the first bad one.
        _read_fields(_parse_xml(document), schema, fields)
    return json.dumps(fields)


def _members(element: Any) -> list[tuple[str, Any]]:
    """Its attributes and its text, as text, and its elements."""
    members = [(f"_{name.rpartition('}')[2]}", text) for name, text in element.items()]
    for child in element.iterchildren("*"):
        name = child.tag.rpartition("}")[2]
        members.append((f"{child.prefix}:{name}" if child.prefix else name, child))
    texts = [element.text, *(child.tail for child in element)]
    return members + [(_TEXT_FIELD, text) for text in texts if text and text.strip()]


def _read_fields(element: Any, schema: t.StructType, fields: dict[str, Any]) -> dict[str, Any]:
    for name, member in _members(element):
        if not (field := schema.find(name)):
            continue
        if isinstance(field.type, t.ArrayType):
            item = _xml_value(member, field.type.element)
            fields.setdefault(field.name, []).append(item)
        else:
            fields[field.name] = _xml_value(member, field.type)
    return fields


def _xml_value(member: Any, type_: t.DataType) -> Any:
    if isinstance(member, str):
        return _checked(member.strip(), type_)
    if isinstance(type_, t.StructType):
        return _read_fields(member, type_, {}) if _members(member) else None
    if isinstance(type_, t.MapType):
        return {name: _xml_value(inner, type_.value) for name, inner in _members(member)}
    etree = import_extra("lxml.etree", extra="xml")
    inner = "".join(etree.tostring(child, encoding="unicode") for child in member.iterchildren("*"))
    return _checked(((member.text or "") + inner).strip(), type_)


def _checked(text: str, type_: t.DataType) -> str | None:
    if type_ == t.STRING:
        return text
    if not text:
        return None
    if type_ in t.INTEGERS:
        limit = 2 ** (BITS[type_] - 1)
        is_valid = bool(re.fullmatch(r"[+-]?\d{1,30}", text)) and -limit <= int(text) < limit
    elif type_ in FLOATS:  # Spark reads as much of the text as is a number.
        start = _NUMBER.match(text)
        text = start[0].replace(",", "") if start else text
        is_valid = bool(start) or text.lstrip("+-") in ("NaN", "Infinity")
    elif is_numeric(type_):
        is_valid = bool(_NUMBER.fullmatch(text))
    elif type_ == t.BOOLEAN:
        text = {"1": "true", "0": "false"}.get(text, text.lower())
        is_valid = text in ("true", "false")
    else:
        is_valid = type_ in t.DATETIMES
    if not is_valid:
        raise _BadValueError
    return text
