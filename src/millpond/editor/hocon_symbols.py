"""The keys, types, ids and columns that may stand at a place in HOCON."""

from __future__ import annotations

import re

from millpond import hocon
from millpond.catalog.options import Option, OptionGroup, ValueShape, describe
from millpond.diagnostics import Source
from millpond.editor.caret import Caret, KeyPath
from millpond.editor.outline import Outline, Symbol
from millpond.editor.sql_symbols import symbols_in_sql
from millpond.hocon.values import value_at
from millpond.model.older_keys import fold

_SECTIONS = {
    "connections": "Connections",
    "dataObjects": "Data objects",
    "actions": "Actions",
    "schedules": "Schedules",
}
_SINGLE_SECTIONS = {"global": "Global", "api": "API"}
_DATA_OBJECT_KEY = re.compile(r"(input|output|quarantine|dataobject)ids?(toignorefilter)?$")
_COLUMN_KEY = re.compile(r"(columns?|cols?|key|partitions)$")
_SQL_KEY = re.compile(r"(code|expression|clause|condition|derivedcolumns)$")


def symbols_in_hocon(outline: Outline, file: str, caret: Caret) -> list[Symbol]:
    """What may be written in place of the key or the value under the caret."""
    if not caret.is_key and caret.text.startswith("${"):
        return _substitutions(outline, caret)
    walk = _Walk(outline, file, caret)
    if caret.is_key:
        walk.follow(caret.path)
        if walk.key in ("code", "files") and walk.shape and walk.shape.form == "map":
            return _data_objects(outline)
        keys = [_key_symbol(option) for option in walk.group.options] if walk.group else []
        if walk.kind:
            keys.insert(0, Symbol("type", "key", "required", f"The type of {walk.kind}."))
        return keys
    if caret.path[-1:] == ("type",):
        walk.follow(caret.path[:-1])
        families = describe().families
        groups = families.get(walk.kind) or [group for family in families.values() for group in family]
        return [Symbol(group.name, "type", group.kind, group.doc) for group in groups]
    walk.follow(caret.path)
    return _values(outline, caret, walk)


class _Walk:
    """Follows a path through the description of all options."""

    def __init__(self, outline: Outline, file: str, caret: Caret) -> None:
        self._outline = outline
        self._types = caret.types
        self.shape: ValueShape | None = None
        self.group = _top_of(file)
        self.kind = ""
        """The family that the block's `type` is chosen from."""
        self.key = ""
        """The last option on the path, folded."""

    def follow(self, path: KeyPath) -> None:
        for length, step in enumerate(path, 1):
            if self.group:
                option = next((one for one in self.group.options if _is_spelling(str(step), one)), None)
                self.shape = option.shape if option else None
                self.key = fold(option.key) if option else ""
            else:
                self.shape = self.shape and self.shape.item
            self._enter(path[:length])

    def _enter(self, path: KeyPath) -> None:
        blocks = describe().blocks
        if self.shape and self.shape.form == "block":
            self.group = blocks[self.shape.name]
            self.kind = ""
        elif self.shape and self.shape.form != "family":
            self.group = None
            self.kind = ""
        else:  # A block outside the sections, such as a template, is known by its type as well.
            self.group = blocks.get(self._type_at(path).rpartition(".")[2])
            if self.shape:
                self.kind = self.shape.name
            else:
                self.kind = self.group.kind if self.group else ""

    def _type_at(self, path: KeyPath) -> str:
        """As the file has it now, or else as the block has inherited it."""
        if path in self._types:
            return self._types[path]
        value = value_at(self._outline.config, [*map(str, path), "type"])
        return value.text if isinstance(value, hocon.Scalar) else ""


def _top_of(file: str) -> OptionGroup | None:
    options = describe()
    if file.startswith("tests/"):
        return options.blocks[options.roots["Tests"].name]
    if file == ".deploy.conf":
        return OptionGroup("", "", options=[Option("deploy", options.roots["Deploy"], "Where releases go.")])
    sections = [
        Option(key, ValueShape("map", options.roots[title]), f"{title}, each under its id.")
        for key, title in _SECTIONS.items()
    ]
    for key, title in _SINGLE_SECTIONS.items():
        sections.append(Option(key, options.roots[title], options.blocks[options.roots[title].name].doc))
    return OptionGroup("", "", options=sections)


def _is_spelling(written: str, option: Option) -> bool:
    return fold(written) in map(fold, (option.key, *option.other_keys))


def _key_symbol(option: Option) -> Symbol:
    value = option.shape.innermost
    detail = option.shape.containers + (value.name or value.form) + (", required" if option.is_required else "")
    default = f"Default: `{option.default}`" if option.default else ""
    return Symbol(
        option.key, "key", detail, "\n\n".join(filter(None, (f"`{option.key}`: {detail}", option.doc, default)))
    )


def _values(outline: Outline, caret: Caret, walk: _Walk) -> list[Symbol]:
    if walk.shape and walk.shape.form in ("choice", "boolean"):
        return [Symbol(choice, "choice") for choice in walk.shape.choices or ("true", "false")]
    if _DATA_OBJECT_KEY.search(walk.key):
        return _data_objects(outline)
    if walk.key == "connectionid":
        return [
            Symbol(id_, "connection", one.type, f"`{id_}`: {one.type}\n\n{one.metadata.description or ''}", one.origin)
            for id_, one in outline.pipeline.connections.items()
        ]
    if walk.key in ("file", "files"):
        return [Symbol(name, "file", origin=Source(name, "").origin(0)) for name in outline.sql_files]
    tables = outline.tables_around(*map(str, caret.path[:2])) if len(caret.path) > 2 else []
    if _SQL_KEY.search(walk.key):
        return symbols_in_sql(outline, caret.text, caret.offset, tables)
    if _COLUMN_KEY.search(walk.key):
        return [column for table in tables for column in table.column_symbols()]
    return []


def _data_objects(outline: Outline) -> list[Symbol]:
    return [table.symbol(id_) for id_ in outline.pipeline.data_objects if (table := outline.table(id_))]


def _substitutions(outline: Outline, caret: Caret) -> list[Symbol]:
    """The keys that may follow what is written of a `${path}`. Values are not shown, as they may be secret."""
    *path, _ = caret.text[: caret.offset].lstrip("${?").split(".")
    block = value_at(outline.config, path)
    if not isinstance(block, hocon.Object):
        return []
    return [Symbol(key, "key", origin=origin) for key, origin in block.key_origins.items()]
