"""Each element with all that its page says of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from textwrap import dedent
from typing import Any, NamedTuple

from markupsafe import Markup

from millpond.catalog.column_texts import ColumnText, ColumnTexts, has_path
from millpond.catalog.freshness import freshness
from millpond.catalog.lineage import Edge, Lineage
from millpond.catalog.markup import Description, Descriptions, highlighted
from millpond.catalog.redaction import SettingsRedactor, without_credentials, without_partition_values, words_of
from millpond.catalog.runs import Operations, RunHistory
from millpond.catalog.sandboxes import SandboxEntry, sandbox_entries
from millpond.catalog.statements import ScriptStatements, select_comments
from millpond.catalog.survey import survey
from millpond.diagnostics import Diagnostic, MillpondError, Origin, suggest
from millpond.model import Action, Connection, DataObject, Element
from millpond.project import Project
from millpond.quality.constraints import Constraint
from millpond.quality.expectation import Expectation
from millpond.sql.types import UNKNOWN
from millpond.sqrl.script import ScriptTable
from millpond.stores.columns.schemas import read_comments
from millpond.stores.store import Store

SECTIONS = {"data object": "dataObjects", "action": "actions", "connection": "connections"}
_SHOWN_APART = ("type", "transformers", "constraints", "expectations", "inputId", "inputIds", "outputId", "outputIds")


class ColumnEntry(NamedTuple):
    """One column, as its data object's page shows it."""

    name: str
    node: str
    type: str
    description: ColumnText | None
    fields: dict[str, ColumnText]
    """The described fields of a struct, by their path in it."""
    roles: list[str]
    upstream: list[Edge]
    downstream: list[Edge]


class StepEntry(NamedTuple):
    """A transformer or a check."""

    type: str
    name: str
    description: str
    code: dict[str, Markup]
    """By the name of its result, where it has one."""
    settings: dict[str, str]


@dataclass(eq=False)
class CatalogEntry:
    """One element, as its page shows it."""

    element: Element
    url: str
    description: Description
    facets: dict[str, list[str]]
    table: ScriptTable | None
    title: str
    settings: dict[str, Any]

    @property
    def id(self) -> str:
        return self.element.id

    @cached_property
    def teaser(self) -> str:
        """The start of its description, as plain text."""
        paragraph = str(self.description.body).partition("<p>")[2].partition("</p>")[0]
        return Markup(paragraph).striptags()[:200]

    @property
    def other_settings(self) -> dict[str, str]:
        return dict(_flat({key: v for key, v in self.settings.items() if key not in _SHOWN_APART}))

    def parts(self, key: str) -> list[StepEntry]:
        return [_part(dict(settings)) for settings in self.settings.get(key, ()) if isinstance(settings, dict)]


class Catalog:
    """All that the site shows of a project: its elements, their lineage and their runs."""

    def __init__(self, project: Project, *, runs: int) -> None:
        self.project = project
        self.pipeline = project.pipeline
        self.survey = survey(project, counting=True)
        self.lineage = Lineage(self.survey)
        self.status = freshness(self.survey)
        self.history = RunHistory(project, runs, words_of(self._names()))
        self.operations = Operations(project)
        self._redactor = SettingsRedactor(project.configuration.merged)
        self._descriptions = Descriptions(project.root)
        self._tables = {x.data_object: (one.name, x) for one in project.scripts for x in one.tables.values()}
        self._statements = ScriptStatements()
        self.data_objects = self._entries(self.pipeline.data_objects)
        self.actions = self._entries(self.pipeline.actions)
        self.connections = self._entries(self.pipeline.connections)
        self.sections = {"data object": self.data_objects, "action": self.actions, "connection": self.connections}
        self.column_texts = ColumnTexts(self.lineage, {id_: self._own_column_texts(id_) for id_ in self.data_objects})
        self.diagnostics = [*self.survey.errors, *self._descriptions.warnings, *self._stray_descriptions()]

    def columns(self, entry: CatalogEntry) -> list[ColumnEntry]:
        columns = []
        for name, type_ in self.survey.columns.get(entry.id) or ():
            node = f"{entry.id}.{name}"
            texts = self.column_texts.of(node)
            columns.append(
                ColumnEntry(
                    name,
                    node,
                    "" if type_ == UNKNOWN else str(type_),
                    texts.get(""),
                    {path: text for path, text in texts.items() if path},
                    self.lineage.roles(node),
                    self.lineage.next_to(node, "upstream"),
                    self.lineage.next_to(node, "downstream"),
                )
            )
        return columns

    def statement(self, origin: Origin | None) -> Markup:
        """The statement of a script that stands at this place."""
        if not origin or not (tokens := self._statements.at(origin)):
            return Markup()
        text = origin.source.text[tokens[0].at.offset : tokens[-1].at.offset + 1]
        return highlighted(without_credentials(text), "sql")

    def reason(self, text: str | None) -> str:
        """Why an action did or would do its work, without the values of partitions."""
        return without_partition_values(without_credentials(text or ""), self._partition_columns)

    @cached_property
    def _partition_columns(self) -> set[str]:
        stores = (item for item in self.pipeline.data_objects.values() if isinstance(item, Store))
        return {name for store in stores for name in store.partition_columns}

    @cached_property
    def sandboxes(self) -> list[SandboxEntry]:
        """They are compared only when a page shows them, as that reads their rows."""
        return sandbox_entries(self.project)

    def _own_column_texts(self, id_: str) -> dict[str, Markup]:
        """What is said of a data object's columns and fields, by lower-case path. Its description file wins."""
        entry = self.data_objects[id_]
        comments: dict[str, str] = {}
        for field in ("schema_min", "schema_"):
            with suppress(MillpondError):  # The check has reported it.
                comments |= read_comments(entry.element, field, self.pipeline)
        if entry.table:
            comments |= {one.name: one.doc for one in entry.table.columns if one.doc}
            comments |= select_comments(self._statements.at(entry.element.origin))
        texts = {path.lower(): self._descriptions.html(text) for path, text in comments.items()}
        return texts | entry.description.columns

    def users(self, connection: str) -> list[CatalogEntry]:
        """The data objects that use a connection."""
        references = {id_: item.connection_reference for id_, item in self.pipeline.data_objects.items()}
        return [
            entry for id_, entry in self.data_objects.items() if (used := references[id_]) and used.id == connection
        ]

    def _entries(self, elements: Mapping[str, Connection | DataObject | Action]) -> dict[str, CatalogEntry]:
        entries = {}
        taken = set[str]()
        for id_ in sorted(elements, key=lambda id_: (id_.lower(), id_)):
            name = id_[:200]
            while name.lower() in taken:  # Many file systems do not tell letter case apart.
                name += "~"
            taken.add(name.lower())
            entries[id_] = self._entry(elements[id_], name)
        return entries

    def _entry(self, element: Connection | DataObject | Action, name: str) -> CatalogEntry:
        section = SECTIONS[element.kind]
        metadata = element.metadata
        given = self._redactor.settings(metadata)
        script, table = self._tables.get(element.id, ("", None)) if section == "dataObjects" else ("", None)
        head, _, rest = given.get("description", "").partition("\n")
        summary = self._descriptions.html(f"{head.strip()}\n{dedent(rest)}", section, metadata.origin_of("description"))
        description = self._descriptions.of(section, element.id)
        facets = {
            "type": [element.type],
            "layer": [given.get("layer")],
            "subject area": [given.get("subjectArea")],
            "feed": self._feeds(element),
            "tag": given.get("tags", []),
            "script": [script],
        }
        return CatalogEntry(
            element,
            f"{element.kind.replace(' ', '-')}s/{name}.html",
            description._replace(body=summary + description.body),
            {facet: kept for facet, values in facets.items() if (kept := list(dict.fromkeys(filter(None, values))))},
            table,
            table.name if table and table.name != element.id else given.get("name", ""),
            self._redactor.settings(element),
        )

    def _feeds(self, element: Element) -> list[str | None]:
        """A data object belongs to the feeds that write it."""
        writers = self.pipeline.writers.get(element.id, []) if element.kind == "data object" else []
        ids = [element.id] if element.kind == "action" else writers
        return [self.pipeline.actions[id_].metadata.feed for id_ in ids]

    def _names(self) -> Iterator[str]:
        """The words of the project itself, which a message may quote."""
        for element in self.pipeline.elements():
            yield element.id
            checks = [block for block in element.held_values() if isinstance(block, Constraint | Expectation)]
            texts = (
                check.optional_setting(key, str) for check in checks for key in ("name", "description", "expectation")
            )
            yield from filter(None, (*texts, element.optional_setting("path", str)))
        yield from (name for schema in self.survey.columns.values() if schema for name in schema.names)

    def _stray_descriptions(self) -> Iterator[Diagnostic]:
        for kind, entries in self.sections.items():
            for id_, path in self._descriptions.files(SECTIONS[kind]).items():
                if id_ not in entries and id_.lower() != "readme":
                    message = f"{path.relative_to(self.project.root).as_posix()} describes no {kind}"
                    yield Diagnostic(message, None, suggest(id_, entries), "warning")
        for id_, entry in self.data_objects.items():
            for name, origin in entry.description.places.items():
                if (schema := self.survey.columns.get(id_)) and not has_path(schema, name):
                    yield Diagnostic(f"'{id_}' has no column '{name}'", origin, suggest(name, schema.names), "warning")


def _part(settings: dict[str, Any]) -> StepEntry:
    type_, name, description = (settings.pop(key, "") for key in ("type", "name", "description"))
    code = settings.pop("code", None) or settings.pop("expression", None) or settings.pop("filterClause", {})
    language = next((word.lower() for word in ("Python", "Scala") if word in type_), "sql")
    texts = code if isinstance(code, dict) else {"": code}
    shown = {result: highlighted(text, language) for result, text in _flat(texts)}
    return StepEntry(type_, name, description, shown, dict(_flat(settings)))


def _flat(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flat(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and not all(isinstance(item, str) for item in value):
        for index, item in enumerate(value):
            yield from _flat(item, f"{path}[{index}]")
    else:
        yield path, ", ".join(value) if isinstance(value, list) else str(value)
