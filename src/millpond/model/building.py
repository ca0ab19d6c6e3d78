"""Builds settings from HOCON values, collecting every mistake on the way."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, cast, get_args, get_origin

from pydantic import ValidationError, create_model

from millpond import hocon
from millpond.diagnostics import Diagnostic, Origin, ProjectError, suggest
from millpond.hocon import Array, Object, Scalar, Value
from millpond.model import registry
from millpond.model.elements import Action
from millpond.model.older_keys import fold, with_current_keys
from millpond.model.secrets import Secret
from millpond.model.settings import LOCAL_SUBSTITUTION, SettingOrigins, Settings, Typed, Unavailable
from millpond.model.text_files import read_text_files
from millpond.model.type_names import explain_unknown_type
from millpond.model.user_code import find_user_file
from millpond.render import Tree

S = TypeVar("S", bound=Settings)

_INVALID = object()
_INTERNAL = ("written", "reason", "own_settings")
_TOKEN = re.compile(r"~\{([^}]*)\}")


class _Key(NamedTuple):
    field: str
    spelling: str
    annotation: Any
    is_variable: bool = False
    """The `...Variable` twin of a secret, which holds `PROVIDER#name` without the fences."""


class Builder:
    """Turns HOCON blocks into `Settings` objects, and collects their mistakes in `diagnostics`."""

    def __init__(self, root: Path, tree: Tree | None = None) -> None:
        self.root = root
        self._tree = tree
        self.diagnostics: list[Diagnostic] = []
        self._element: tuple[str, Value] | None = None

    def element(self, base: type[S], id_: str, value: Value, origin: Origin) -> S | None:
        """Builds a block that has an id, which `~{id}` stands for."""
        self._element = id_, value
        return self.build(base, value, origin, {"id": id_} if "id" in base.model_fields else {})

    def build(self, class_: type[S], value: Value, origin: Origin, given: Mapping[str, Any] = {}) -> S | None:
        """Builds a block. If mistakes leave nothing to work with, gives None, or `Unavailable` for a typed block."""
        if not isinstance(value, Object):
            self._expected("a block in { }", value)
            return self._placeholder(class_, Object({}, {}, origin), origin, given, None)
        if issubclass(class_, Typed) and not registry.TYPES.get(class_.kind, {}).get(class_.__name__):
            chosen, reason = self._choose(class_, value, origin)
            return (chosen and self._fill(chosen, value, origin, given)) or self._placeholder(
                class_, value, origin, given, reason
            )
        return self._fill(class_, value, origin, given)

    def _choose(self, base: type[Typed], block: Object, origin: Origin) -> tuple[Any, Diagnostic | None]:
        written = block.fields.get("type")
        if not isinstance(written, Scalar):
            hint = suggest("", registry.TYPES.get(base.kind, ()), listing="types")
            self.diagnostics.append(Diagnostic(f"this {base.kind} has no type", origin, hint))
            return None, None
        if class_ := registry.find(base.kind, registry.type_name(written.text)):
            return class_, None
        own = registry.own_type(base.kind)
        if own and find_user_file(self.root, registry.type_name(written.text)):
            return own, None
        diagnostic, is_mistake = explain_unknown_type(base.kind, written.text, written.origin)
        if is_mistake:
            self.diagnostics.append(diagnostic)
            return None, None
        return (own, None) if own else (None, diagnostic)

    def _placeholder(
        self, base: type[S], block: Object, origin: Origin, given: Mapping[str, Any], reason: Diagnostic | None
    ) -> S | None:
        if not issubclass(base, Typed):
            return None
        class_: type[S] = _unavailable(cast(Any, base))
        known = {key: value for key, value in block.fields.items() if fold(key) in _keys(class_)}
        quiet = Builder(self.root)  # Mistakes in what is kept have been reported already, or are not ours to judge.
        return quiet._fill(class_, Object(known, block.key_origins, origin), origin, {**given, "reason": reason})

    def _fill(self, class_: type[S], block: Object, origin: Origin, given: Mapping[str, Any]) -> S | None:
        keys = _keys(class_)
        values = dict(given)
        written = SettingOrigins(origin, None, self.root, self._element[0] if self._element else "")
        if "own_settings" in class_.model_fields:  # They are the user's to judge, so they get all of them.
            values["own_settings"] = {k: v for k, v in hocon.to_python(block).items() if k not in ("type", "metadata")}
            block = Object({k: v for k, v in block.fields.items() if fold(k) in keys}, block.key_origins, origin)
        spellings: dict[str, str] = {}
        for name, (value, at) in with_current_keys(class_, block).items():
            key = keys.get(fold(name)) or self._unknown_key(class_, name, at)
            if key is None or key.field in given or (isinstance(value, Scalar) and value.value is None):
                continue
            if key.is_variable and key.field in values:
                continue
            if (other := spellings.setdefault(key.spelling, name)) != name:
                self.diagnostics.append(Diagnostic(f"'{name}' and '{other}' set the same thing", at, "keep one"))
            written.values[key.field] = value
            values[key.field] = self._variable(value) if key.is_variable else self._convert(key.annotation, value, at)
        if "type" in values and issubclass(class_, Typed) and values["type"] is not _INVALID:
            values["type"] = registry.type_name(values["type"])
        if class_.file_setting and not self._has_text(class_, values, written):
            return None
        built = self._validate(class_, {"written": written, **values}, written)
        if built is not None:
            self.diagnostics.extend(built.problems())
        return built

    def _has_text(self, class_: type[Settings], values: dict[str, Any], written: SettingOrigins) -> bool:
        """Reads the files that a block names in place of its text, and tells whether it has a text to work with."""
        assert class_.file_setting
        file_field, text_field = class_.file_setting
        if values.get(file_field) is _INVALID or values.get(text_field) is _INVALID:
            return False
        try:
            if file_field in values and self._tree:
                read_text_files(self._tree, file_field, text_field, values, written)
            if text_field not in values:
                raise ProjectError(f"{class_.__name__} needs '{text_field}' or '{file_field}'", written.origin)
        except ProjectError as error:
            self.diagnostics += error.diagnostics
            return False
        return True

    def _unknown_key(self, class_: type[Settings], name: str, origin: Origin) -> _Key | None:
        spellings = {key.spelling: key for key in _keys(class_).values() if key.field != "id"}
        hint = suggest(name, spellings, listing="known keys")
        self.diagnostics.append(Diagnostic(f"unknown key '{name}' in {class_.__name__}", origin, hint))
        # A plain slip is read as the key that was meant, so that it causes no second message.
        from difflib import get_close_matches

        meant = get_close_matches(fold(name), _keys(class_), n=1, cutoff=0.8)
        return _keys(class_)[meant[0]] if meant else None

    def _validate(self, class_: type[S], values: dict[str, Any], written: SettingOrigins) -> S | None:
        valid = {field: value for field, value in values.items() if value is not _INVALID}
        try:
            return class_.model_validate(valid, by_alias=False, by_name=True)
        except ValidationError as error:
            failures = error.errors(include_url=False)
        fields = {fold(str(failure["loc"][0])): failure for failure in failures}
        for key, failure in ((_keys(class_)[name], failure) for name, failure in fields.items()):
            if failure["type"] != "missing":
                message = f"'{key.spelling}' {failure['msg'].removeprefix('Input ').removeprefix('Value error, ')}"
                self.diagnostics.append(Diagnostic(message, written.values[key.field].origin))
                values[key.field] = _INVALID
            elif key.field not in values:
                self.diagnostics.append(Diagnostic(f"{class_.__name__} needs '{key.spelling}'", written.origin))
        if any(class_.model_fields[_keys(class_)[name].field].is_required() for name in fields):
            return None
        return self._validate(class_, values, written)

    def _convert(self, annotation: Any, value: Value, origin: Origin) -> Any:
        shape, arguments = _shape(annotation)
        if shape is Any:
            return hocon.to_python(value)
        if shape is Settings:
            return self.build(arguments[0], value, origin) or _INVALID
        if shape is tuple:
            if not isinstance(value, Array):
                self._expected("a list in [ ]", value)
                # It is read as the list's only item, so that it causes no second message.
                is_text = isinstance(value, Scalar) and _shape(arguments[0])[0] is str
                return (self._convert(arguments[0], value, origin),) if is_text else _INVALID
            items = tuple(self._convert(arguments[0], item, item.origin) for item in value.items)
            return _INVALID if _INVALID in items else items
        if shape is Mapping:
            if not isinstance(value, Object):
                return self._expected("a block in { }", value)
            entries = _flatten(value, nested=_shape(arguments[1])[0] in (Any, Settings, Mapping))
            converted = {key: self._convert(arguments[1], item, at) for key, item, at in entries}
            return {key: item for key, item in converted.items() if item is not _INVALID}
        if not isinstance(value, Scalar):
            return self._expected("a single value", value)
        if shape is Literal:
            return self._choice(arguments, value)
        if shape is Secret:
            return Secret(value.text, value.origin)
        if shape is LOCAL_SUBSTITUTION:
            return _TOKEN.sub(lambda match: self._local(match, value), value.text)
        return value.text if shape is str or isinstance(value.value, bool) else value.value

    def _variable(self, value: Value) -> Any:
        if not isinstance(value, Scalar) or "#" not in value.text.strip("#"):
            self.diagnostics.append(Diagnostic("expected PROVIDER#name", value.origin, 'for example "ENV#DB_PASSWORD"'))
            return _INVALID
        return Secret(value.text if value.text.startswith("###") else f"###{value.text}###", value.origin)

    def _choice(self, choices: tuple[Any, ...], value: Scalar) -> Any:
        for choice in choices:
            if choice.lower() == value.text.lower():
                return choice
        hint = suggest(value.text, choices, listing="choose from")
        self.diagnostics.append(Diagnostic(f"'{value.text}' is not a valid choice", value.origin, hint))
        return _INVALID

    def _local(self, token: re.Match[str], text: Scalar) -> str:
        id_, element = self._element or ("", None)
        if token[1] == "id":
            return id_
        for step in token[1].split("."):
            fields = element.fields if isinstance(element, Object) else {}
            element = next((value for key, value in fields.items() if fold(key) == fold(step)), None)
        if isinstance(element, Scalar) and element.value is not None:
            return element.text.replace("~{id}", id_)
        hint = "it names a value in the same element, such as ~{id} or ~{table.name}"
        self.diagnostics.append(Diagnostic(f"cannot replace {token[0]}", text.located().locate(token.start()), hint))
        return token[0]

    def _expected(self, what: str, value: Value) -> object:
        found = {Array: "a list", Object: "a block"}.get(type(value), "a single value")
        self.diagnostics.append(Diagnostic(f"expected {what}, found {found}", value.origin))
        return _INVALID


def _flatten(block: Object, *, nested: bool, prefix: str = "") -> Iterator[tuple[str, Value, Origin]]:
    """In a map of plain values, `a.b = 1` means the key `a.b`, as `"a.b" = 1` does."""
    for key, value in block.fields.items():
        if isinstance(value, Object) and not nested:
            yield from _flatten(value, nested=False, prefix=f"{prefix}{key}.")
        elif not (isinstance(value, Scalar) and value.value is None):
            yield prefix + key, value, block.key_origins[key]


@cache
def _shape(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """An annotation as a container or a kind of scalar, and its arguments."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin in (Union, UnionType):
        return _shape(next(argument for argument in arguments if argument is not NoneType))
    if origin is Annotated:
        return (LOCAL_SUBSTITUTION, ()) if LOCAL_SUBSTITUTION in arguments else _shape(arguments[0])
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        return Settings, (annotation,)
    return (Mapping if origin is dict else origin or annotation), arguments


@cache
def _keys(class_: type[Settings]) -> dict[str, _Key]:
    keys = {}
    for name, field in class_.model_fields.items():
        if name not in _INTERNAL:
            local = LOCAL_SUBSTITUTION in field.metadata
            annotation: Any = Annotated[str, LOCAL_SUBSTITUTION] if local else field.annotation
            key = keys[fold(name)] = _Key(name, field.alias or name, annotation)
            if _shape(annotation)[0] is Secret:
                keys[f"{fold(name)}variable"] = key._replace(spelling=f"{key.spelling}Variable", is_variable=True)
    return keys


@cache
def _unavailable(base: Any) -> Any:
    ids: dict[str, Any] = {}
    if issubclass(base, Action):  # It keeps its place in the graph.
        ids = {f"{side}_id": (str | None, None) for side in ("input", "output")}
        ids |= {f"{side}_ids": (tuple[str, ...], ()) for side in ("input", "output")}
    optional: dict[str, Any] = {
        name: (field.annotation, None) for name, field in base.model_fields.items() if field.is_required()
    }
    class_ = create_model(base.__name__, __base__=(Unavailable, base), **optional, **ids)
    class_.__abstractmethods__ = frozenset()
    return class_
