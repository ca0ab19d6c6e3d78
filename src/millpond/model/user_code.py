"""Finds and loads the Python that a `className` names."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from millpond.diagnostics import MillpondError, Origin, ProjectError, RunError, Source


def find_user_file(root: Path, class_name: str) -> Path | None:
    """The project file for `a.b.Name`: `a/b/Name.py`, `a/b.py` or `a/b/__init__.py`. Nothing is run."""
    *packages, name = class_name.split(".")
    folder = root.joinpath(*packages)
    candidates = [folder / f"{name}.py", *([folder.with_suffix(".py"), folder / "__init__.py"] if packages else [])]
    return next((path for path in candidates if path.is_file()), None)


def load_user_object(root: Path, class_name: str, origin: Origin | None) -> Any:
    """The class or function of that name, from the project or else from an installed package."""
    module_name, _, name = class_name.rpartition(".")
    path = find_user_file(root, class_name)
    try:
        if path and (spec := spec_from_file_location(f"millpond_user_{abs(hash(path))}", path)) and spec.loader:
            module = sys.modules[spec.name] = module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            module = import_module(module_name or name)
        return getattr(module, name)
    except (ModuleNotFoundError, AttributeError) as error:
        if path and error.name != name:
            raise
        file = path.relative_to(root) if path else f"{(module_name or name).replace('.', '/')}.py"
        raise ProjectError(f"found no Python for '{class_name}'", origin, f"define {name} in {file}") from None


@contextmanager
def user_errors(root: Path, what: str, origin: Origin | None) -> Iterator[None]:
    """Reports an exception in users' code at their own line."""
    try:
        yield
    except MillpondError:
        raise
    except Exception as error:
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError) and error.filename:
            places.append((error.filename, error.lineno))
        for file, line in places:
            path = Path(file)
            if path.is_relative_to(root) and "site-packages" not in path.parts and not file.startswith(_OUR_CODE):
                origin = Source(path.relative_to(root).as_posix(), path.read_text("utf-8")).origin_of_line(line or 1)
        raise RunError(f"{what} failed: {type(error).__name__}: {error}", origin) from error


_OUR_CODE = str(Path(__file__).parents[1])
