"""Writes a value so that it stays that value in the place where it lands."""

from __future__ import annotations

import json
import posixpath
import re

from millpond import hocon
from millpond.diagnostics import ProjectError

_XML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&apos;"})
_PROPERTIES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r"})
_XML_MARKS = re.compile(r"""<!\[CDATA\[|\]\]>|<!--|-->|[<>"']""")
_XML_ATTRIBUTE = _XML | str.maketrans({"\n": "&#10;", "\r": "&#13;", "\t": "&#9;"})  # Or they are read as blanks.
_XML_MOVES = {  # (what the text is inside, mark) -> what it is inside after the mark
    ("", "<![CDATA["): "cdata",
    ("cdata", "]]>"): "",
    ("", "<!--"): "comment",
    ("comment", "-->"): "",
    ("", "<"): "tag",
    ("tag", ">"): "",
    ("tag", '"'): '"',
    ('"', '"'): "tag",
    ("tag", "'"): "'",
    ("'", "'"): "tag",
}
_SCRIPT_ENDS = {"'": "'", "`": "`", "--": "\n", "/*": "*/"}
_SCRIPT_STARTS = re.compile(r"['`]|--|/\*")
_STARTS = re.compile(r'"""|"|#|//')
_ENDS = {'"""': re.compile(r'"{3,}'), '"': re.compile(r'\\.|(["\n])'), "#": re.compile(r"\n")}
_PYTHON_TOKEN = re.compile(
    r"""(?P<comment>#[^\n]*)|(?P<prefix>\b[a-zA-Z]{1,2}|)(?P<quote>'{3}|"{3}|['"])"""
    r"""(?:\\.?|[^\\])*?(?:(?P<end>(?P=quote))|\Z)""",
    re.DOTALL,
)
_SAFE_IN_HOCON = re.compile(r"(?!.*//)[\w.%~()-][\w.%~()/-]*(?<!/)")
_SAFE_IN_JSON = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|true|false")


def plain(value: hocon.Value) -> str:
    if not isinstance(value, hocon.Scalar):
        raise ProjectError("is a list or a block, not text", hint="go through it in a section: {{#name}}...{{/name}}")
    return "" if value.value is None else value.text


class Escaper:
    """Is fed all of a file's text, in order, so that it knows what surrounds the next value."""

    def feed(self, text: str) -> None:
        pass

    def escape(self, value: hocon.Value, following: str) -> str:
        """`following` is the template's next character."""
        return plain(value)


class _Properties(Escaper):
    def escape(self, value: hocon.Value, following: str) -> str:
        return plain(value).translate(_PROPERTIES)


class _Xml(Escaper):
    inside = ""

    def feed(self, text: str) -> None:
        for mark in _XML_MARKS.findall(text):
            self.inside = _XML_MOVES.get((self.inside, mark), self.inside)

    def escape(self, value: hocon.Value, following: str) -> str:
        if self.inside == "cdata":
            return plain(value).replace("]]>", "]]]]><![CDATA[>")
        text = plain(value).translate(_XML_ATTRIBUTE if self.inside in ('"', "'") else _XML)
        return re.sub("-(?=-|$)", "- ", text) if self.inside == "comment" else text


class _Script(Escaper):
    """Flink SQL, in which a quote is doubled and a backslash is itself."""

    end = ""

    def feed(self, text: str) -> None:
        while text:
            if self.end:
                _, found, text = text.partition(self.end)
                self.end = "" if found else self.end
            elif match := _SCRIPT_STARTS.search(text):
                self.end = _SCRIPT_ENDS[match[0]]
                text = text[match.end() :]
            else:
                return

    def escape(self, value: hocon.Value, following: str) -> str:
        inert = {"'": "''", "`": "``", "\n": " ", "*/": "* /"}
        return plain(value).replace(self.end, inert[self.end]) if self.end else plain(value)


class _Python(Escaper):
    """Inside a string, a value is a part of it. Outside, it is a literal."""

    def __init__(self) -> None:
        self._text = ""

    def feed(self, text: str) -> None:
        self._text += text

    def escape(self, value: hocon.Value, following: str) -> str:
        last = next((token for token in _PYTHON_TOKEN.finditer(self._text) if token.end() == len(self._text)), None)
        if last and last["comment"]:
            return " ".join(plain(value).splitlines())
        if not last or last["end"]:
            return ascii(hocon.to_python(value))
        prefix = last["prefix"].lower()
        escaped = ascii(plain(value) + "'\"")[1:-4].replace('"', '\\"')
        if "r" in prefix and escaped != plain(value):
            raise ProjectError("cannot be written in a raw string", hint="put the tag in a string without r")
        return escaped.replace("{", "{{").replace("}", "}}") if "f" in prefix else escaped


class _Hocon(Escaper):
    inside = ""
    last = ""
    """The last character that is not a blank."""
    safe = _SAFE_IN_HOCON

    def feed(self, text: str) -> None:
        self.last = text.rstrip(" \t")[-1:] or self.last
        at = 0
        while match := (_ENDS[self.inside] if self.inside else _STARTS).search(text, at):
            at = match.end()
            if not self.inside:
                self.inside = "#" if match[0] == "//" else match[0]
            elif self.inside != '"' or match[1]:
                self.inside = ""

    def escape(self, value: hocon.Value, following: str) -> str:
        if not self.inside:
            return self._bare(value, following)
        text = plain(value)
        if self.inside == '"':
            return json.dumps(text, ensure_ascii=False)[1:-1]
        if self.inside == "#":
            return text.replace("\n", " ")
        if '"""' in text:
            raise ProjectError('holds """, which would end this string', hint='put the tag between plain quotes: "..."')
        return text

    def _bare(self, value: hocon.Value, following: str) -> str:
        if not isinstance(value, hocon.Scalar):
            return json.dumps(hocon.to_python(value), ensure_ascii=False)
        if self.safe.fullmatch(value.text) or value.value is None:
            return value.text
        if not value.text and (
            following in ('"', "{") or self.last == '"'
        ):  # Three quotes in a row would open a string.
            return ""
        return json.dumps(value.text, ensure_ascii=False)


class _Json(_Hocon):
    safe = _SAFE_IN_JSON


_BY_EXTENSION = {
    ".py": _Python,
    ".xml": _Xml,
    ".conf": _Hocon,
    ".hocon": _Hocon,
    ".json": _Json,
    ".properties": _Properties,
}


def escaper_for(name: str) -> Escaper:
    if name.lower().endswith((".sqrl", ".table.sql")):
        return _Script()
    return _BY_EXTENSION.get("." + posixpath.basename(name).rpartition(".")[2].lower(), Escaper)()
