"""Markdown and code as HTML. Whatever HTML a user has written stays text."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from textwrap import dedent
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from millpond.catalog.redaction import without_credentials
from millpond.diagnostics import Diagnostic, Origin
from millpond.model.descriptions import DescriptionFiles

_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp", ".svg": "svg+xml"}
_LARGEST_IMAGE_MB = 20
_FORMATTER = HtmlFormatter(nowrap=True)


class Description(NamedTuple):
    body: Markup = Markup()
    columns: dict[str, Markup] = {}
    """By lower-case name."""
    places: dict[str, Origin] = {}
    """Of each `@column` line, by the name as written."""


@lru_cache(maxsize=4096)
def highlighted(code: str, language: str) -> Markup:
    return Markup(highlight(dedent(code).strip("\n").rstrip(), _lexer(language), _FORMATTER).rstrip("\n"))


@cache
def _lexer(language: str) -> Lexer:
    try:
        # MySQL quotes as Spark does, and the general lexer takes aliases such as `c` for keywords.
        return get_lexer_by_name("mysql" if language.lower() == "sql" else language or "text")
    except ClassNotFound:
        return get_lexer_by_name("text")


@lru_cache(maxsize=4096)
def inline(text: str) -> Markup:
    """One of our own docstrings."""
    return Markup(_markdown().renderInline(text))


@cache
def _markdown() -> MarkdownIt:
    options = {"html": False, "highlight": lambda code, language, _: str(highlighted(code, language))}
    markdown = MarkdownIt("commonmark", options).enable(["table", "strikethrough"])
    markdown.add_render_rule("image", _image)
    return markdown


def _image(renderer: RendererHTML, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    """Embedded, as an SVG then runs no script. One from the web becomes a link, so that the site calls nobody."""
    address = str(tokens[index].attrs["src"])
    text = tokens[index].content
    if re.match(r"https?:|//", address, re.IGNORECASE):
        return str(Markup('<a href="{}">{}</a>').format(address, text or address))
    data = address if address.startswith("data:") else env.get("embed", lambda _: None)(address)
    return str(Markup('<img src="{}" alt="{}">').format(data, text) if data else Markup.escape(text))


class Descriptions:
    """The texts in `metadata`, and the files `description/<section>/<id>.md`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = root / "description"
        self._files = DescriptionFiles(root)
        self.warnings: list[Diagnostic] = []

    def html(self, text: str, section: str = "", origin: Origin | None = None) -> Markup:
        if not text.strip():
            return Markup()
        env = {"embed": lambda address: self._embedded(address, self._folder / section, origin)}
        return Markup(_markdown().render(without_credentials(text), env))

    def of(self, section: str, id_: str) -> Description:
        text = self._files.read(section, id_)
        if text.origin is None:
            return Description()
        folder = self._files.paths[section.lower(), id_].parent.name
        columns = {name: self.html(column, folder, text.origin) for name, column in text.columns.items()}
        return Description(self.html(text.body, folder, text.origin), columns, text.places)

    def files(self, section: str) -> dict[str, Path]:
        return {id_: path for (folder, id_), path in self._files.paths.items() if folder == section.lower()}

    def _embedded(self, address: str, folder: Path, origin: Origin | None) -> str | None:
        name = unquote(urlsplit(address).path).replace("\0", "").lstrip("/")
        path = next(filter(self._files.is_inside, (base / name for base in (folder, self._folder, self._root))), None)
        if not path:
            cause = "is not in the project"
        elif not (form := _IMAGES.get(path.resolve().suffix.lower())):
            cause = "is not PNG, JPEG, GIF, WebP or SVG"
        elif path.stat().st_size > _LARGEST_IMAGE_MB * 2**20:
            cause = f"is larger than {_LARGEST_IMAGE_MB} MB"
        else:
            return f"data:image/{form};base64,{b64encode(path.read_bytes()).decode()}"
        self.warnings.append(Diagnostic(f"the image '{name}' {cause}", origin, severity="warning"))
        return None
