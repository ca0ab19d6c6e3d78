"""Markdown and code as HTML. Whatever HTML a user has written stays text."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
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

from millpond import hocon
from millpond.catalog.redaction import without_credentials
from millpond.diagnostics import Diagnostic, Origin

_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp", ".svg": "svg+xml"}
_LARGEST_IMAGE_MB = 20
_COLUMN = re.compile(r"""\s*@column\s+(?:`([^`]+)`|"([^"]+)"|'([^']+)'|(\S+?):?(?!\S)):?\s*(.*)""")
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
    address, text = str(tokens[index].attrs["src"]), tokens[index].content
    if re.match(r"https?:|//", address, re.IGNORECASE):
        return str(Markup('<a href="{}">{}</a>').format(address, text or address))
    data = address if address.startswith("data:") else env.get("embed", lambda _: None)(address)
    return str(Markup('<img src="{}" alt="{}">').format(data, text) if data else Markup.escape(text))


class Descriptions:
    """The texts in `metadata`, and the files `description/<section>/<id>.md`."""

    def __init__(self, root: Path) -> None:
        self._root, self._folder = root, root / "description"
        self.warnings: list[Diagnostic] = []

    def html(self, text: str, section: str = "", origin: Origin | None = None) -> Markup:
        if not text.strip():
            return Markup()
        env = {"embed": lambda address: self._embedded(address, self._folder / section, origin)}
        return Markup(_markdown().render(without_credentials(text), env))

    def of(self, section: str, id_: str) -> Description:
        path = self._files.get((section.lower(), id_))
        if not path or not (source := hocon.read_source(path, path.relative_to(self._root).as_posix())):
            return Description()
        body: list[str] = []
        columns, places, lines, is_fenced = dict[str, list[str]](), {}, body, False
        for number, line in enumerate(source.text.splitlines(), 1):
            is_fenced ^= line.lstrip().startswith(("```", "~~~"))
            if not is_fenced and section == "dataObjects" and (match := _COLUMN.match(line)):
                name = next(filter(None, match.groups()))
                lines, line = columns.setdefault(name.lower(), []), match[5]
                places[name] = source.origin_of_line(number)
            elif not is_fenced and line.startswith("#"):
                lines = body
            lines.append(line)
        text = "\n".join(body)
        if columns:  # A heading that held only `@column` lines would be left with nothing under it.
            text = re.sub(r"(?m)^(#+) .*\s*(?=^\1 |\Z)", "", text)
        folder, origin = path.parent.name, source.origin(0)
        shown = {name: self.html("\n".join(lines), folder, origin) for name, lines in columns.items()}
        return Description(self.html(text, folder, origin), shown, places)

    @cached_property
    def _files(self) -> dict[tuple[str, str], Path]:
        paths = (path for path in self._folder.glob("*/*") if path.suffix.lower() == ".md" and self._is_inside(path))
        return {(path.parent.name.lower(), path.stem): path for path in sorted(paths)}

    def files(self, section: str) -> dict[str, Path]:
        return {id_: path for (folder, id_), path in self._files.items() if folder == section.lower()}

    def _is_inside(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self._root) and path.is_file()

    def _embedded(self, address: str, folder: Path, origin: Origin | None) -> str | None:
        name = unquote(urlsplit(address).path).replace("\0", "").lstrip("/")
        path = next(filter(self._is_inside, (base / name for base in (folder, self._folder, self._root))), None)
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
