"""From configuration files to a `Pipeline`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import TypeVar

from millpond.diagnostics import Diagnostic, Origin
from millpond.hocon import Document, Object
from millpond.model.building import Builder
from millpond.model.elements import Action, Connection, DataObject, Element
from millpond.model.global_options import DEFAULT_ENGINE, Global, SparkClassicConnection
from millpond.model.older_keys import fold
from millpond.model.pipeline import Pipeline
from millpond.render import Tree

E = TypeVar("E", bound=Element)

SECTIONS = ("connections", "dataObjects", "actions")
_ID = re.compile(r"[a-zA-Z0-9_-]+")


def load_pipeline(
    tree: Tree, config: Object, files: Sequence[Document] = (), *, confined: bool = False
) -> tuple[Pipeline, list[Diagnostic]]:
    """Builds as much of the pipeline as it can, and lists the mistakes. `config` was merged from `files`."""
    builder = Builder(tree.root, tree)
    config = _with_misspelled_sections(builder, config)
    options = None
    if "global" in config.fields:
        options = builder.build(Global, config.fields["global"], config.key_origins["global"])
    options = options or Global.model_construct()
    connections = _section(builder, config, "connections", Connection)
    if isinstance(engine := connections.get(DEFAULT_ENGINE), SparkClassicConnection):
        options = engine.over(options)
    pipeline = Pipeline(
        tree.root,
        options,
        connections,
        _section(builder, config, "dataObjects", DataObject),
        _section(builder, config, "actions", Action),
        confined,
    )
    diagnostics = builder.diagnostics
    switch = pipeline.options.environment.get("enableCheckConfigDuplicates", "true")
    if not confined:
        switch = os.environ.get("SDL_ENABLE_CHECK_CONFIG_DUPLICATES", switch)
    if switch.lower() != "false":
        diagnostics.extend(_defined_twice(files))
    return pipeline, diagnostics


def _section(builder: Builder, config: Object, name: str, base: type[E]) -> dict[str, E]:
    section = config.fields.get(name)
    if not isinstance(section, Object):
        if section is not None:
            builder.diagnostics.append(Diagnostic(f"'{name}' must be a block in {{ }}", section.origin))
        return {}
    elements = {}
    for id_, value in section.fields.items():
        origin = section.key_origins[id_]
        if not _ID.fullmatch(id_):
            builder.diagnostics.append(Diagnostic(f"'{id_}' is not a valid id", origin, "use letters, digits, - and _"))
        if element := builder.element(base, id_, value, origin):
            elements[id_] = element
    return elements


def _with_misspelled_sections(builder: Builder, config: Object) -> Object:
    """Reports a misspelled section's name. Other top-level keys are free, so it would be dropped in silence."""
    known = {fold(name): name for name in (*SECTIONS, "global", "schedules")}
    fields = {}
    origins = {}
    for key, value in config.fields.items():
        if key not in known.values() and isinstance(value, Object):
            from difflib import get_close_matches

            for meant in map(known.__getitem__, get_close_matches(fold(key), known, n=1, cutoff=0.85)):
                fields[meant] = value
                origins[meant] = config.key_origins[key]
                builder.diagnostics.append(
                    Diagnostic(f"unknown section '{key}'", origins[meant], f"did you mean '{meant}'?")
                )
    # It is read as the section that was meant, so that it causes no second message.
    return Object({**fields, **config.fields}, {**origins, **config.key_origins}, config.origin)


def _defined_twice(files: Sequence[Document]) -> Iterator[Diagnostic]:
    for section in SECTIONS:
        first: dict[str, Origin] = {}
        for document in files:
            for id_, origin in document.keys(section).items():
                if first.setdefault(id_, origin) is not origin:
                    hint = "rename one, or merge them with global.environment.enableCheckConfigDuplicates = false"
                    yield Diagnostic(f"'{id_}' is already defined at {first[id_]}", origin, hint)
