"""XML text to elements that keep their place."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from millpond.diagnostics import Origin, ProjectError, Source

MAX_DEPTH = 100

_ATTRIBUTE = re.compile(r"""\s([^\s=<>]+)\s*=\s*("[^"]*"|'[^']*')""")
_SYNTAX_HINTS = {
    expat.errors.XML_ERROR_INVALID_TOKEN: "in text and attributes, write & as &amp; and < as &lt;",
    expat.errors.XML_ERROR_UNDEFINED_ENTITY: "XML knows only &amp; &lt; &gt; &quot; and &apos;",
    expat.errors.XML_ERROR_MISPLACED_XML_PI: "nothing may stand before <?xml ...?>, not even an empty line",
}


@dataclass(eq=False, slots=True)
class OozieElement:
    """An XML element that knows where it was written."""

    namespace: str
    name: str
    attributes: dict[str, str]
    source: Source
    byte_offset: int
    children: list[OozieElement] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def get(self, attribute: str) -> str:
        return self.attributes.get(attribute, "")

    def find(self, *names: str) -> list[OozieElement]:
        """The elements at a path below this one, where `*` is any name."""
        found = [self]
        for name in names:
            found = [child for parent in found for child in parent.children if name in (child.name, "*")]
        return found

    def text_of(self, *names: str) -> str:
        return next((element.text for element in self.find(*names)), "")

    def walk(self) -> Iterator[OozieElement]:
        yield self
        for child in self.children:
            yield from child.walk()

    def origin(self, attribute: str | None = None) -> Origin:
        """The place of the start tag, or of one attribute's value."""
        offset = _character_offset(self.source, self.byte_offset)
        if attribute in self.attributes:
            matches = _ATTRIBUTE.finditer(self.source.text, offset)
            offset = next((match.start(2) + 1 for match in matches if match[1] == attribute), offset)
        return self.source.origin(offset)

    def text_origin(self) -> Origin:
        """The place of the first character of the text."""
        offset = _character_offset(self.source, self.byte_offset)
        tag = re.compile(r"[^>]*>\s*").match(self.source.text, offset)
        return self.source.origin(tag.end() if tag and self.text else offset)


def _character_offset(source: Source, byte_offset: int) -> int:
    if source.text.isascii():
        return byte_offset
    return len(source.text.encode()[:byte_offset].decode(errors="ignore"))


def parse(source: Source) -> OozieElement:
    parser = expat.ParserCreate("utf-8", " ")  # The text is decoded already, whatever its declaration says.
    parser.buffer_text = True
    open_elements = [OozieElement("", "", {}, source, 0)]

    def here(byte_offset: int) -> Origin:
        return source.origin(_character_offset(source, max(byte_offset, 0)))

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > MAX_DEPTH:
            raise ProjectError(f"elements are nested more than {MAX_DEPTH} deep", here(parser.CurrentByteIndex))
        namespace, _, name = tag.rpartition(" ")
        element = OozieElement(namespace, name, attributes, source, parser.CurrentByteIndex)
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def refuse_entity(name: str, *_: object) -> None:
        hint = "use a variable, {{name}}, instead"
        raise ProjectError(f"XML entities cannot be declared: '{name}'", here(parser.CurrentByteIndex), hint)

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = lambda text: open_elements[-1].pieces.append(text)
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(source.text.encode(), True)
    except expat.ExpatError as error:
        cause = expat.errors.messages[error.code]
        innermost = open_elements[-1]
        hint = _SYNTAX_HINTS.get(cause)
        if innermost.name and cause in (expat.errors.XML_ERROR_TAG_MISMATCH, expat.errors.XML_ERROR_NO_ELEMENTS):
            hint = f"<{innermost.name}> of line {innermost.origin().line} is still open"
        raise ProjectError(f"XML syntax: {cause}", here(parser.ErrorByteIndex), hint) from error
    return open_elements[0].children[0]


def properties(*blocks: OozieElement) -> dict[str, OozieElement]:
    """The `<property>` elements of `<configuration>` or `<parameters>` blocks, by name."""
    return {entry.text_of("name"): entry for block in blocks for entry in block.find("property")}


def is_literal(text: str) -> bool:
    """Whether Oozie takes the text as it stands. Anything else is unknown until the job is submitted."""
    return "${" not in text
