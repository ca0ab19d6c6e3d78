"""From XML Schema, with the names that XML files are read under: `_name` for an attribute, `_VALUE` for text."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, parse

from millpond.sql import types as t

MAX_FIELDS = 100_000
_BUILT_IN = {
    **{name: t.Primitive(name) for name in ("boolean", "float", "double", "date")},
    **{"byte": t.TINYINT, "dateTime": t.TIMESTAMP, "base64Binary": t.BINARY, "decimal": t.DecimalType(38, 18)},
    **dict.fromkeys(("short", "unsignedByte"), t.SMALLINT),
    **dict.fromkeys(("int", "unsignedShort"), t.INT),
    **dict.fromkeys(("long", "unsignedInt"), t.BIGINT),
    **dict.fromkeys(("integer", "unsignedLong", "positiveInteger", "negativeInteger"), t.DecimalType(38, 0)),
    **dict.fromkeys(("nonNegativeInteger", "nonPositiveInteger"), t.DecimalType(38, 0)),
}
_TEXTS = (
    "string normalizedString token language Name NCName QName NMTOKEN NMTOKENS ID IDREF IDREFS ENTITY ENTITIES anyURI "
    "time duration gYear gYearMonth gMonth gMonthDay gDay hexBinary anyType anySimpleType NOTATION"
)
_Within = tuple[Element, ...]


class Xsd:
    """Reads the columns that an XML Schema describes."""

    def __init__(self, path: Path, find: Callable[[Path], Path], max_recursion: int, *, plural_arrays: bool) -> None:
        """`find` vouches for an included file."""
        self._max_recursion = max_recursion
        self._suffix = "s" * plural_arrays
        self._named: dict[tuple[str, str], Element] = {}
        self._fields_made = 0
        pending = [path]
        seen = {path}
        while pending:
            file = pending.pop()
            try:
                root = parse(file).getroot()
            except ParseError as error:
                raise ValueError(f"{file.name}: {error}") from error
            for node in root:
                if name := node.get("name"):
                    self._named.setdefault((_kind(node).replace("complex", "").replace("simple", ""), name), node)
                elif (location := node.get("schemaLocation")) and "://" not in location:
                    other = find(file.parent / location)
                    pending += [other] * (other not in seen)
                    seen.add(other)

    def schema(self) -> t.StructType:
        roots = [node for (kind, _), node in self._named.items() if kind == "element"]
        return t.StructType(tuple(field for node in roots for field in self._fields(node, (), many=False)))

    def _find(self, kind: str, name: str) -> Element:
        if (found := self._named.get((kind, name.rpartition(":")[2]))) is None:
            raise ValueError(f"there is no {kind.lower()} '{name}'")
        return found

    def _fields(self, node: Element, within: _Within, *, many: bool) -> Iterator[t.Field]:
        kind = _kind(node)
        many = many or node.get("maxOccurs", "1") not in ("0", "1")
        if (reference := node.get("ref")) and kind in ("element", "attribute", "group", "attributeGroup"):
            if reference.startswith("xml:"):
                yield t.Field(f"_{reference}", t.STRING)
                return
            node = self._find(kind, reference)
        self._fields_made += 1
        if self._fields_made > MAX_FIELDS:
            raise ValueError(f"it unfolds to more than {MAX_FIELDS:,} fields; give a lower maxRecursion")
        if within.count(node) >= self._max_recursion:
            return
        within = (*within, node)
        name = node.get("name", "")
        if kind in ("element", "attribute"):
            type_ = self._type(node, within)
            if kind == "attribute":
                yield t.Field(f"_{name}", type_)
            else:
                yield t.Field(name + self._suffix, t.ArrayType(type_)) if many else t.Field(name, type_)
            return
        if base := node.get("base"):
            inherited = self._named_type(base, within)
            if not isinstance(inherited, t.StructType):
                yield from [t.Field("_VALUE", inherited)] * (not base.endswith("anyType"))
            elif kind == "extension":
                yield from inherited
        for child in node:
            if _kind(child) != "annotation":
                yield from self._fields(child, within, many=many)

    def _type(self, node: Element, within: _Within) -> t.DataType:
        if name := node.get("type"):
            return self._named_type(name, within)
        inline = next((child for child in node if _kind(child) in ("complexType", "simpleType")), None)
        return t.STRING if inline is None else self._defined(inline, within)

    def _named_type(self, name: str, within: _Within) -> t.DataType:
        local = name.rpartition(":")[2]
        is_own = ("Type", local) in self._named and not name.startswith(("xs:", "xsd:"))
        if not is_own and (local in _BUILT_IN or local in _TEXTS.split()):
            return _BUILT_IN.get(local, t.STRING)
        return self._defined(self._find("Type", name), within)

    def _defined(self, node: Element, within: _Within) -> t.DataType:
        if _kind(node) == "complexType":
            fields = {field.name: field for field in self._fields(node, within, many=False)}
            if node.get("mixed") == "true":
                fields["_VALUE"] = t.Field("_VALUE", t.STRING)
            if fields.keys() <= {"_VALUE"}:
                return fields["_VALUE"].type if fields else t.STRING
            return t.StructType(tuple(fields.values()))
        restriction = next((child for child in node if _kind(child) == "restriction"), None)
        if restriction is None or not (base := restriction.get("base")):
            return t.STRING
        type_ = self._named_type(base, within)
        facets = {_kind(facet): facet.get("value", "") for facet in restriction}
        if isinstance(type_, t.DecimalType) and "fractionDigits" in facets:
            digits = min(int(facets.get("totalDigits", 38)), 38)
            return t.DecimalType(digits, min(int(facets["fractionDigits"]), digits))
        return type_


def _kind(node: Element) -> str:
    return node.tag.rpartition("}")[2]
