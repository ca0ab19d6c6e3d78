"""Finds the link to the next page in an answer of any format."""

from __future__ import annotations

import html
import json
import mmap
import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import httpx

_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
# HTML's other names are left alone, or a parameter such as `&copy=1` would be changed.
_XML_ESCAPE = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d+|#x[0-9a-fA-F]+);")
_XML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*<")
_CDATA = re.compile(r"<!\[CDATA\[(.*)\]\]>", re.DOTALL)
_LINK = re.compile(r'<([^>]*)>((?:"[^"]*"|[^",<])*)')
_RELATIONS = re.compile(r""";\s*rel\s*=\s*(?:["']([^"']*)|([^\s;]+))""", re.IGNORECASE)


def header_link(response: httpx.Response) -> str | None:
    """The `next` link of the `Link` header (RFC 8288). httpx would cut an address at a semicolon."""
    for address, parameters in _LINK.findall(response.headers.get("Link", "")):
        found = _RELATIONS.search(parameters)
        if found and "next" in (found[1] or found[2] or "").lower().split():
            return str(address).strip()
    return None


def matching_link(pattern: str, body: Path, response: httpx.Response) -> str | None:
    """The group of a pattern in the body, or in a header that the pattern names."""
    if body.stat().st_size:
        with body.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if (match := re.search(pattern.encode(), content)) and match[1]:
                return _unescaped(match[1].decode().strip(), is_xml=bool(_XML_START.match(content)))
    for name, value in response.headers.multi_items():
        if f"{name}:" in pattern.lower() and (named := re.search(pattern, f"{name}: {value}", re.IGNORECASE)):
            return named[1]
    return None


def _unescaped(link: str, *, is_xml: bool) -> str:
    if literal := _CDATA.fullmatch(link):
        return literal[1].strip()
    if not is_xml:
        link = _JSON_ESCAPES.sub(lambda escapes: str(json.loads(f'"{escapes[0]}"')), link)
    return _XML_ESCAPE.sub(lambda escape: html.unescape(escape[0]), link)
