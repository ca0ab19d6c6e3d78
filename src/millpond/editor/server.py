"""Speaks the Language Server Protocol. Checks run in a thread, so that a request never waits for one."""

from __future__ import annotations

import asyncio
import os
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

import millpond
from millpond.catalog.options import describe
from millpond.diagnostics import Diagnostic, Origin, Source
from millpond.editor.checking import EditedProject
from millpond.editor.ranges import span_of
from millpond.editor.symbols import Choices, choices_at
from millpond.project import Project

_SEVERITIES = {
    "error": lsp.DiagnosticSeverity.Error,
    "warning": lsp.DiagnosticSeverity.Warning,
    "note": lsp.DiagnosticSeverity.Information,
}
_KINDS = {
    "key": lsp.CompletionItemKind.Property,
    "type": lsp.CompletionItemKind.Class,
    "choice": lsp.CompletionItemKind.EnumMember,
    "table": lsp.CompletionItemKind.Struct,
    "column": lsp.CompletionItemKind.Field,
    "connection": lsp.CompletionItemKind.Reference,
    "file": lsp.CompletionItemKind.File,
}

ProjectOpener = Callable[[str | None], Project]
"""Loads the project, given the folder that the editor has open."""


def serve(open_project: ProjectOpener) -> None:
    """Serves one editor on standard input and output, until it leaves."""
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as replies:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What the project's Python prints must not pass for a reply.
        _Editor(open_project).server.start_io(stdout=replies)


class _Editor:
    """Answers one editor."""

    def __init__(self, open_project: ProjectOpener) -> None:
        self.server = LanguageServer("millpond", millpond.__version__, lsp.TextDocumentSyncKind.Full)
        self._open_project = open_project
        self._project: EditedProject | None = None
        self._worker = ThreadPoolExecutor(1)
        self._checking: asyncio.Task[None] | None = None
        self._is_edited = False
        self._is_disk_changed = False
        self._last_edited: str | None = None
        self._published: set[str] = set()
        feature = self.server.feature
        # pygls sets attributes on each handler, which a bound method does not take.
        feature(lsp.INITIALIZED)(lambda params: self._changed(None, on_disk=True))
        feature(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)(lambda params: self._changed(None, on_disk=True))
        feature(lsp.TEXT_DOCUMENT_DID_SAVE)(lambda params: self._changed(params.text_document.uri, on_disk=True))
        feature(lsp.TEXT_DOCUMENT_DID_OPEN)(lambda params: self._changed(params.text_document.uri))
        feature(lsp.TEXT_DOCUMENT_DID_CHANGE)(lambda params: self._changed(params.text_document.uri))
        feature(lsp.TEXT_DOCUMENT_DID_CLOSE)(lambda params: self._changed(None))
        on_dot = lsp.CompletionOptions(trigger_characters=["."])
        feature(lsp.TEXT_DOCUMENT_COMPLETION, on_dot)(lambda params: self._complete(params))
        feature(lsp.TEXT_DOCUMENT_HOVER)(lambda params: self._hover(params))
        feature(lsp.TEXT_DOCUMENT_DEFINITION)(lambda params: self._definition(params))

    @property
    def project(self) -> EditedProject:
        if self._project is None:
            self._project = EditedProject(self._open_project(self.server.workspace.root_path))
        return self._project

    def _changed(self, uri: str | None, *, on_disk: bool = False) -> None:
        self._is_edited = True
        self._is_disk_changed |= on_disk
        if uri and self._name(uri):
            self._last_edited = uri
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._check_until_current())

    async def _check_until_current(self) -> None:
        """Edits that come in during a check are taken together in the next."""
        loop = asyncio.get_running_loop()
        while self._is_edited:
            documents = self.server.workspace.text_documents.values()
            unsaved = {name: _plain(one.source) for one in documents if (name := self._name(one.uri))}
            afresh = self._is_disk_changed
            self._is_edited = False
            self._is_disk_changed = False
            found = await loop.run_in_executor(self._worker, self._check, unsaved, afresh)
            if not self._is_edited:  # Otherwise the places are out of date.
                self._publish(found)

    def _check(self, unsaved: dict[str, str], afresh: bool) -> list[Diagnostic]:
        try:
            found = self.project.check(unsaved, afresh=afresh)
            self.project.update_outline()
            describe()  # It imports every type, which the first completion should not have to wait for.
        except Exception as error:  # The server has to outlive a fault of the checker.
            traceback.print_exc()
            return [Diagnostic(f"the check has failed with {type(error).__name__}", hint="see the server's log")]
        return found

    def _publish(self, found: Iterable[Diagnostic]) -> None:
        versions = {one.uri: one.version for one in self.server.workspace.text_documents.values()}
        by_uri: dict[str, list[lsp.Diagnostic]] = defaultdict(list)
        for one in found:
            shown = one.to_json()  # Credentials are masked in it.
            message = "\n".join(str(shown[part]) for part in ("message", "hint") if shown[part])
            if one.origin:
                place = self._location(one.origin, one.message)
            elif self._last_edited:
                place = lsp.Location(self._last_edited, lsp.Range(lsp.Position(0, 0), lsp.Position(0, 0)))
            else:
                continue
            by_uri[place.uri].append(lsp.Diagnostic(place.range, message, _SEVERITIES[one.severity], source="millpond"))
        for uri in {*by_uri, *self._published, *filter(self._name, versions)}:
            version = versions.get(uri)
            self.server.text_document_publish_diagnostics(
                lsp.PublishDiagnosticsParams(uri, by_uri.get(uri, []), version)
            )
        self._published = set(by_uri)

    def _complete(self, params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
        source, choices = self._choices(params.text_document.uri, params.position)
        word = self._range(source, choices.start, choices.start + len(choices.word))
        return [
            lsp.CompletionItem(
                one.name,
                kind=_KINDS[one.kind],
                detail=one.detail,
                documentation=lsp.MarkupContent(lsp.MarkupKind.Markdown, one.text),
                text_edit=lsp.TextEdit(word, one.name),
            )
            for one in choices.symbols
        ]

    def _hover(self, params: lsp.HoverParams) -> lsp.Hover | None:
        source, choices = self._choices(params.text_document.uri, params.position)
        if not (symbol := choices.written) or not symbol.text:
            return None
        word = self._range(source, choices.start, choices.start + len(choices.word))
        return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, symbol.text), word)

    def _definition(self, params: lsp.DefinitionParams) -> lsp.Location | None:
        _, choices = self._choices(params.text_document.uri, params.position)
        symbol = choices.written
        return self._location(symbol.origin) if symbol and symbol.origin else None

    def _choices(self, uri: str, position: lsp.Position) -> tuple[Source, Choices]:
        workspace = self.server.workspace
        source = Source(self._name(uri) or "", _plain(workspace.get_text_document(uri).source))
        line = source.origin_of_line(position.line + 1)
        widths = accumulate(map(workspace.position_codec.client_num_units, line.line_text))
        column = sum(width <= position.character for width in widths)
        return source, choices_at(self.project.outline, source.name, source.text, line.offset + column)

    def _name(self, uri: str) -> str | None:
        """A file's path from the project's folder, or None if it is not in there."""
        if not uri.startswith("file:") or not (written := to_fs_path(uri)):
            return None
        for path in (Path(written), Path(written).resolve()):
            if path.is_relative_to(self.project.root):
                return path.relative_to(self.project.root).as_posix()
        return None

    def _location(self, origin: Origin, message: str = "") -> lsp.Location:
        """An open file goes by the editor's own spelling of its address."""
        opened = (one.uri for one in self.server.workspace.text_documents.values())
        uri = next((one for one in opened if self._name(one) == origin.file), None)
        span = self._range(origin.source, *span_of(origin, message))
        return lsp.Location(uri or (self.project.root / origin.file).as_uri(), span)

    def _range(self, source: Source, start: int, end: int) -> lsp.Range:
        units = self.server.workspace.position_codec.client_num_units
        ends = (Origin(source, start), Origin(source, end))
        first, last = (lsp.Position(one.line - 1, units(one.line_text[: one.column - 1])) for one in ends)
        return lsp.Range(first, last)


def _plain(text: str) -> str:
    """With the line ends that a file has when it is read from disk."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
