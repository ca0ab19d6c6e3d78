"""Mistakes in paths: a slip in a name, or a place at which writing would destroy something else."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from millpond.diagnostics import Diagnostic, suggest
from millpond.engines.scratch import nearest_existing
from millpond.stores.store import Lake, Store

_HINT = 'give it a folder of its own, such as path = "~{id}"'


def overlapping_locations(lake: Lake, stores: Mapping[str, Store]) -> Iterator[Diagnostic]:
    pipeline = lake.pipeline
    locations = {id_: location for id_, store in stores.items() if (location := store.location(lake))}
    files = {origin.file for element in pipeline.elements() if (origin := element.origin)}
    project_folders = {lake.root, *lake.root.parents, lake.base, *((lake.root / file).parent for file in files)}
    written: dict[Path | str, str] = {}
    for id_ in (id_ for id_ in locations if id_ in pipeline.writers):
        if locations[id_] in project_folders:
            yield stores[id_].problem("path", f"writing '{id_}' would replace files of the project", _HINT)
        elif (other := written.setdefault(locations[id_], id_)) != id_:
            yield stores[id_].problem("path", f"'{id_}' and '{other}' are both written, and have the same path", _HINT)
    for id_, location in locations.items():
        is_file = isinstance(location, Path) and location.parent in written and location.is_file()
        owner = written.get(Path(location).parent if is_file else location)
        if owner and owner != id_ and set(pipeline.readers.get(id_, ())) & set(pipeline.writers[owner]):
            yield stores[owner].problem("path", f"writing '{owner}' would replace its own input '{id_}'", _HINT)


def mistyped_path(lake: Lake, source: Store) -> Iterator[Diagnostic]:
    """A source may well be delivered later, so only one beside a name like its own is noted."""
    if isinstance(path := source.location(lake), Path) and (folder := nearest_existing(path)) != path:
        names = [entry.name for entry in folder.glob("*")]
        if hint := suggest(path.relative_to(folder).parts[0], names, cutoff=0.85):
            yield source.problem("path", f"'{source.id}' does not exist at {lake.show(path)}", hint, "note")
