"""One description of every option, read from the settings classes. It feeds the JSON Schema, viewer and reference."""

from __future__ import annotations

import ast
import inspect
import json
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from importlib.metadata import entry_points
from itertools import pairwise
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from millpond.api.schema.section import ApiSection
from millpond.model import Action, Connection, DataObject, Global, Secret, Settings, Typed, aliases, registry
from millpond.model.older_keys import fold
from millpond.project.deployment.deploy_file import Targets
from millpond.project.deployment.schedules import Schedule
from millpond.testing.pipelines import PipelineTest

_INTERNAL = ("written", "reason", "own_settings", "id", "type")
_SCALARS = {
    str: "text",
    bool: "boolean",
    int: "integer",
    float: "number",
    Secret: "secret",
    datetime: "time",
    timedelta: "duration",
}
_LIMITS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


class ValueShape(NamedTuple):
    """What a value may be."""

    form: str
    """A kind of scalar, or `any`, `choice`, `list`, `map`, `block` or `family`."""
    item: ValueShape | None = None
    name: str = ""
    """Of the block, or the kind of the family."""
    choices: tuple[str, ...] = ()
    limits: Mapping[str, float] = {}

    @property
    def innermost(self) -> ValueShape:
        return self.item.innermost if self.item else self

    @property
    def containers(self) -> str:
        """Such as `list of `."""
        return f"{self.form} of {self.item.containers}" if self.item else ""


class Option(NamedTuple):
    """One key of the configuration."""

    key: str
    shape: ValueShape
    doc: str
    is_required: bool = False
    default: str = ""
    """As HOCON; empty where there is none worth showing."""
    older_keys: tuple[str, ...] = ()

    @property
    def other_keys(self) -> tuple[str, ...]:
        return (*self.older_keys, *([f"{self.key}Variable"] if self.shape.form == "secret" else []))


@dataclass
class OptionGroup:
    """The options of one type or block."""

    name: str
    doc: str
    kind: str = ""
    """The family, if `type` names this block."""
    older_names: tuple[str, ...] = ()
    options: list[Option] = field(default_factory=list)
    needs_one_of: tuple[str, ...] = ()


class ReferencePage(NamedTuple):
    """A page of the reference."""

    name: str
    title: str
    doc: str
    kind: str
    blocks: list[OptionGroup]


ROOTS: dict[str, tuple[type[Settings], str]] = {
    "Global": (Global, "The `global` section."),
    "Connections": (Connection, "Each entry of `connections`, by its id."),
    "Data objects": (DataObject, "Each entry of `dataObjects`, by its id."),
    "Actions": (Action, "Each entry of `actions`, by its id."),
    "Schedules": (Schedule, "Each entry of `schedules`, by its name."),
    "API": (ApiSection, "The `api` section."),
    "Tests": (PipelineTest, "Each test file under `tests/`."),
    "Deploy": (Targets, "The `deploy` section of `.deploy.conf`."),
}


class Options:
    """All groups of options."""

    def __init__(self) -> None:
        self.blocks: dict[str, OptionGroup] = {}
        self.families: dict[str, list[OptionGroup]] = {}
        self._names: dict[type, str] = {}
        self.roots = {title: self._shape(class_) for title, (class_, _) in ROOTS.items()}
        self.topics = list(self._topics())
        self.topic_of = {block.name: topic for topic in self.topics for block in topic.blocks}
        self.topic_of |= {topic.kind: topic for topic in self.topics if topic.kind}

    def _topics(self) -> Iterator[ReferencePage]:
        heads = {title: (shape, ROOTS[title][1]) for title, shape in self.roots.items()}
        for kind in (kind for kind in registry.TYPES if ValueShape("family", name=kind) not in self.roots.values()):
            title = kind.capitalize().removesuffix("s") + "s"
            heads[title] = ValueShape("family", name=kind), f"The types of {kind}."
        placed: set[str] = set()
        for title, (shape, doc) in heads.items():
            kind = shape.name if shape.form == "family" else ""
            blocks = list(self.families[kind]) if kind else [self.blocks[shape.name]]
            for block in blocks:  # It grows by the blocks inside them, each on the first page that needs it.
                for inner in (option.shape.innermost for option in block.options):
                    if inner.form == "block" and inner.name not in placed:
                        placed.add(inner.name)
                        blocks.append(self.blocks[inner.name])
            yield ReferencePage(title.lower().replace(" ", "-"), title, doc, kind, blocks)

    def _shape(self, annotation: Any, metadata: tuple[Any, ...] = ()) -> ValueShape:
        origin = get_origin(annotation)
        arguments = get_args(annotation)
        if origin in (Union, UnionType):
            return self._shape(next(one for one in arguments if one is not NoneType), metadata)
        if origin is Annotated:
            return self._shape(arguments[0], (*metadata, *arguments[1:]))
        if origin is Literal:
            return ValueShape("choice", choices=arguments)
        if origin is tuple:
            return ValueShape("list", self._shape(arguments[0]))
        if origin in (Mapping, dict):
            return ValueShape("map", self._shape(arguments[1]))
        if isinstance(annotation, type) and issubclass(annotation, Typed):
            return ValueShape("family", name=self._family(annotation.kind))
        if isinstance(annotation, type) and issubclass(annotation, Settings):
            return ValueShape("block", name=self._block(annotation).name)
        rules = [rule for one in metadata for rule in (one.metadata if isinstance(one, FieldInfo) else [one])]
        limits = {word: getattr(rule, key) for rule in rules for key, word in _LIMITS.items() if hasattr(rule, key)}
        return ValueShape(_SCALARS.get(annotation, "any"), limits=limits)

    def _family(self, kind: str) -> str:
        if kind not in self.families:
            self.families[kind] = []
            installed = sorted(entry.name for entry in entry_points(group=registry.ENTRY_POINTS))
            classes = {name: registry.find(kind, name) for name in (*registry.TYPES[kind], *installed)}
            self.families[kind] += [self._block(class_, name) for name, class_ in classes.items() if class_]
        return kind

    def _block(self, class_: type[Settings], type_name: str = "") -> OptionGroup:
        if class_ not in self._names:
            name = type_name or class_.__name__
            if name in self.blocks:
                name = class_.__module__.rpartition(".")[2].title().replace("_", "") + name
            self._names[class_] = name
            older = tuple(old for old, new in aliases.TYPES.items() if new == type_name)
            kind = getattr(class_, "kind", "") if type_name else ""
            block = self.blocks[name] = OptionGroup(name, inspect.cleandoc(class_.__doc__ or ""), kind, older)
            block.options = sorted(self._options(class_), key=lambda option: not option.is_required)
            block.needs_one_of = class_.file_setting or ()
        return self.blocks[self._names[class_]]

    def _options(self, class_: type[Settings]) -> Iterator[Option]:
        """A class's own come before those that it inherits."""
        moved = {old: new for base in class_.__mro__ for old, new in aliases.KEYS.get(base.__name__, {}).items()}
        documented = [entry for base in class_.__mro__ for entry in _docstrings(base).items()]
        docs = dict(reversed(documented))
        for name in dict.fromkeys([*(name for name, _ in documented), *class_.model_fields]):
            if name in class_.model_fields and name not in _INTERNAL:
                info = class_.model_fields[name]
                key = info.alias or name
                shape = self._shape(info.annotation, tuple(info.metadata))
                doc = docs.get(name) or (self.blocks[shape.name].doc if shape.form == "block" else "")
                older = tuple(old for old, new in moved.items() if new == key)
                yield Option(key, shape, doc, info.is_required(), _default(info.default), older)
        for old, new in moved.items():
            if "." in new:
                outer, inner = new.split(".")
                block = self.blocks[self._shape(_field(class_, outer).annotation).name]
                shape = next(option.shape for option in block.options if option.key == inner)
                yield Option(old, shape, f"The older spelling of `{new}`.")
        yield from self._transformer_keys(class_)

    def _transformer_keys(self, class_: type[Settings]) -> Iterator[Option]:
        if "transformers" not in class_.model_fields:
            return
        keys = ", ".join(f"`{key}`" for key in aliases.SINGLE_TRANSFORMER)
        doc = f"The older spelling of one transformer: a block with one of {keys}."
        yield Option("transformer", ValueShape("map", ValueShape("any")), doc)
        own = {fold(name) for name in class_.model_fields}
        for key, (type_name, target) in aliases.TRANSFORMER_KEYS.items():
            if "inputid" in own and fold(key) not in own:
                transformer = registry.find("transformer", type_name)
                shape = self._shape(_field(transformer, target).annotation) if target else ValueShape("boolean")
                yield Option(key, shape, f"The older spelling of a last `{type_name}`.")


def _field(class_: type[Settings], key: str) -> FieldInfo:
    return next(info for name, info in class_.model_fields.items() if fold(name) == fold(key))


def _default(value: Any) -> str:
    if isinstance(value, timedelta):
        return f'"PT{value.total_seconds():g}S"'
    is_shown = isinstance(value, int | float) or (value and isinstance(value, str | tuple | dict))
    return json.dumps(value, ensure_ascii=False, default=str) if is_shown else ""


def _docstrings(class_: type) -> dict[str, str]:
    """By field. They are read from the source only now, as doing so on import would slow every command."""
    if not issubclass(class_, Settings) or not (node := _classes(class_.__module__).get(class_.__name__)):
        return {}
    return {
        one.target.id: " ".join(after.value.value.split())
        for one, after in pairwise(node.body)
        if isinstance(one, ast.AnnAssign) and isinstance(one.target, ast.Name)
        if isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant) and isinstance(after.value.value, str)
    }


@cache
def _classes(module: str) -> dict[str, ast.ClassDef]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}


@cache
def describe() -> Options:
    return Options()
