"""Reads the files that stand in for a setting's text, as a transformer's `file` does for its `code`."""

from __future__ import annotations

from typing import Any

from millpond.diagnostics import Diagnostic, Origin, ProjectError, suggest
from millpond.hocon import Object, Scalar, Value, value_at
from millpond.model.settings import SettingOrigins
from millpond.render import Tree


def read_text_files(
    tree: Tree, file_field: str, text_field: str, values: dict[str, Any], written: SettingOrigins
) -> None:
    """Puts the text of the named files into `values`, and its place into `written`. Raises `ProjectError`."""
    paths = values[file_field]
    setting = written.values[file_field]
    if isinstance(paths, str):
        if text_field in values:
            raise ProjectError(f"'{file_field}' and '{text_field}' are both set", setting.origin, "keep one")
        text = written.values[text_field] = _read(tree, paths, setting.origin)
        values[text_field] = text.text
        return
    texts = values[text_field] = dict(values.get(text_field, {}))
    inline = written.values.get(text_field)
    places: dict[str, Value] = dict(inline.fields) if isinstance(inline, Object) else {}
    mistakes: list[Diagnostic] = []
    for name, path in paths.items():
        origin = (value_at(setting, [name]) or setting).origin
        if name in texts:
            mistakes.append(Diagnostic(f"'{name}' is in both '{file_field}' and '{text_field}'", origin, "keep one"))
            continue
        try:
            text = places[name] = _read(tree, path, origin)
            texts[name] = text.text
        except ProjectError as error:
            mistakes += error.diagnostics
    if mistakes:
        raise ProjectError(mistakes)
    written.values[text_field] = Object(places, {name: one.origin for name, one in places.items()}, setting.origin)


def _read(tree: Tree, path: str, origin: Origin) -> Scalar:
    try:
        source = None if "\0" in path else tree.source(path)
    except ProjectError as error:
        placed = (one if one.origin else Diagnostic(one.message, origin, one.hint) for one in error.diagnostics)
        raise ProjectError(placed) from None
    if source is None:
        hint = suggest(path, tree.find(".sql")) or "the path starts at the project's folder"
        raise ProjectError(f"there is no file {path}", origin, hint)
    return Scalar(source.text, source.text, source.origin(0), source.origin)
