"""Finds credentials that a release would carry."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from millpond import hocon
from millpond.diagnostics import Diagnostic, Origin, ProjectError, Source
from millpond.diagnostics.masking import MASK, mask_credentials, mask_value, remember_secret
from millpond.hocon.syntax import Block
from millpond.project import Project
from millpond.render.filling import Rendered

_TAG = re.compile(r"\W{2,3}\s*([\w.-]+)")
_NOT_LITERAL = re.compile(r"\s*(?:$|\$|%|\{\{|###(?!CLEAR#)|true$|false$|null$)", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\$\{[^}]*\}|\$\w+|%\{[^}]*\}|\{\{[^}]*\}\}|###[^#]+#.*?###")
_FILE_SECRET = re.compile(r"(?:###)?FILE#([^;]+);")
_LINE = r"""(?m)^[ \t]*(?:export +|- +)?["']?([\w.-]+)["']?[ \t]*[=:][ \t]*["']?([^\s"'{\[(`][^\n"']*|)"""
_ARGUMENT = r"--(password)(?:</arg\w*>\s*<arg\w*>|[ =]+)[\"']?([^\s<\"']*)"
_SETTINGS = {
    ".xml": (r"<(password)>([^<]*)", r"<name>\s*([^<\s]+)\s*</name>\s*<value>([^<]*)", _ARGUMENT),
    ".sh": (_LINE, _ARGUMENT),
    "package": (r'"([\w.-]+)"\s*:\s*"([^"]*)"',),
    ".sqrl": (r"'([\w.-]+)'\s*=\s*'([^']*)'",),
    **dict.fromkeys((".properties", ".ini", ".yaml", ".yml"), (_LINE,)),
}
_URL = re.compile(r"\b(?:jdbc:|\w{1,20}://)[^\s<\"']+")
_HINT = (
    'refer to it as "###ENV#NAME###" (for Oozie, in a job property under sysoptions.oozie); '
    "if it is no secret, list the name under deploy.notSecret in .deploy.conf"
)

_Leak = tuple[str, str, Origin]


def leaks(project: Project, files: Mapping[str, str | None], harmless: Collection[str]) -> list[Diagnostic]:
    """`files` are those of the release, other than data, each with its text if it is a template."""
    merged, documents = project.configuration
    # A value that is overridden is still in its file.
    trees: list[hocon.Object | Block] = [merged, *(document.root for document in documents)]
    found = [leak for tree in trees for path, scalar in hocon.scalars(tree) for leak in _in_setting(path[1:], scalar)]
    for name, text in files.items():
        kind = "package" if re.search(r"package[^/]*\.json$", name) else name[name.rfind(".") :].lower()
        if text is None and kind not in _SETTINGS:
            continue
        try:
            source = project.tree.source(name) or Source(name, "")
        except ProjectError:  # Such as a script whose tags are filled in later.
            source = _unrendered(project, name) if text is None else Source(name, text)
        found += _in_tags(source)
        found += _in_text(source, _SETTINGS[kind]) if kind in _SETTINGS else ()
    found = [leak for leak in found if not any(f".{leak[0]}".endswith(f".{name}") for name in harmless)]
    for _, value, _ in found:
        remember_secret(value)  # The line is quoted in the message.
    places = {(origin.file, origin.line): (key, origin) for key, _, origin in found}
    return [Diagnostic(f"a release must not carry the secret '{key}'", at, _HINT) for key, at in places.values()]


def secrets_files(project: Project) -> set[str]:
    texts = (scalar.text for _, scalar in hocon.scalars(project.configuration.merged))
    return {match[1].removeprefix("./") for text in texts if (match := _FILE_SECRET.match(text))}


def _unrendered(project: Project, name: str) -> Source:
    """Raises for a file that is not UTF-8, since nothing shows that it holds no secret."""
    try:
        return hocon.read_source(project.tree.original(name), name)
    except ProjectError as error:
        cause = error.diagnostics[0]
        # The line may hold a secret, so an empty one is quoted in its place.
        blank = "\n" * ((cause.line or 1) - 1) + " " * ((cause.column or 1) - 1)
        message = f"{cause.message}, so it cannot be searched for secrets"
        raise ProjectError(message, Source(name, blank).origin(len(blank)), cause.hint) from None


def _is_secret(key: str, value: str) -> bool:
    return not _NOT_LITERAL.match(value) and mask_value(key, value) == MASK


def _in_url(text: str) -> bool:
    """Whether a URL holds a password that is not a reference to one."""
    marked = _PLACEHOLDER.sub("\0", text)
    return any(
        mask_credentials(url) != url and mask_credentials(url).count("\0") == url.count("\0")
        for url in _URL.findall(marked)
    )


def _in_setting(path: str, scalar: hocon.Scalar) -> Iterator[_Leak]:
    names_column = path.startswith("actions.")  # As in a renaming of the column `password`.
    if not scalar.from_environment and ((_is_secret(path, scalar.text) and not names_column) or _in_url(scalar.text)):
        yield path, scalar.text, scalar.origin


def _in_tags(source: Source) -> Iterator[_Leak]:
    for origin, text in source.filled() if isinstance(source, Rendered) else ():
        if (tag := _TAG.match(origin.source.text, origin.offset)) and (_is_secret(tag[1], text) or _in_url(text)):
            yield tag[1], text, origin


def _in_text(source: Source, patterns: Iterable[str]) -> Iterator[_Leak]:
    for match in (match for pattern in patterns for match in re.finditer(pattern, source.text)):
        if _is_secret(match[1], match[2].strip()):
            yield match[1], match[2].strip(), source.origin(match.start(2))
    for url in _URL.finditer(source.text):
        if _in_url(url[0].replace("&amp;", "&")):
            yield "url", url[0], source.origin(url.start())
