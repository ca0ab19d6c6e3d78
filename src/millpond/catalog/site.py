"""The site: files by their paths, each made when it is asked for."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from millpond.catalog.entries import Catalog, CatalogEntry
from millpond.catalog.graph import column_data, graph_data
from millpond.catalog.json_schema import json_schema
from millpond.catalog.markup import inline
from millpond.catalog.options import describe
from millpond.catalog.redaction import without_credentials
from millpond.diagnostics import Diagnostic, ProjectError
from millpond.diagnostics.wording import counted
from millpond.render.folder import RENDERED_MARK
from millpond.run.ages import roughly

Site = dict[str, Callable[[], str]]

MANIFEST = ".millpond-catalog.json"
_VERSION = 1


def site_of(catalog: Catalog) -> Site:
    options = describe()
    made = datetime.now(UTC)
    site: Site = {}

    @cache
    def frame(root: str, section: str) -> Markup:
        template = _templates().get_template("frame.html")
        return Markup(template.render(catalog=catalog, made=made, root=root, section=section))

    def page(path: str, template: str, **facts: Any) -> None:
        facts |= {"catalog": catalog, "options": options, "frame": frame, "root": "../" * path.count("/")}
        site[path] = lambda: _templates().get_template(f"{template}.html").render(facts)

    for name in ("index", "lineage", "runs", "schedules", "sandboxes", "options"):
        page(f"{name}.html", name)
    for kind, entries in catalog.sections.items():
        page(f"{kind.replace(' ', '-')}s.html", "list", kind=kind, entries=list(entries.values()))
        for entry in entries.values():
            page(entry.url, kind.replace(" ", "-"), entry=entry)
    for run in catalog.history.runs:
        page(f"runs/{run.record.id}.html", "run", run=run)
    for topic in options.topics:
        page(f"options/{topic.name}.html", "topic", topic=topic)
    for name, data in (("graph", graph_data), ("columns", column_data), ("search", _search_data)):
        site[f"data/{name}.js"] = cache(partial(_script, name, data, catalog))
    site["schema.json"] = lambda: json.dumps(json_schema())
    for file in (files("millpond.catalog") / "static").iterdir():
        site[f"static/{file.name}"] = partial(file.read_text, "utf-8")
    return site


def mistakes_page(diagnostics: Iterable[Diagnostic]) -> str:
    """What the server shows in place of every page while the project cannot be loaded."""
    return _templates().get_template("mistakes.html").render(diagnostics=diagnostics)


def write_site(site: Site, folder: Path) -> None:
    """Replaces an earlier site, and no other file."""
    manifest = folder / MANIFEST
    if (
        not manifest.exists()
        and folder.exists()
        and (folder.is_file() or any(p.name[0] != "." for p in folder.iterdir()))
    ):
        raise ProjectError(f"{folder} holds other files", hint="name a new or empty folder, or an earlier catalog")
    earlier = _listed(manifest)
    for parent in {folder, *((folder / name).parent for name in site)}:
        parent.mkdir(parents=True, exist_ok=True)
    (folder / RENDERED_MARK).touch()  # So that it is not taken for part of the project.
    _list(manifest, {*earlier, *site})
    for name, make in site.items():
        (folder / name).write_text(make(), "utf-8", "replace")
    for name in earlier - site.keys():
        if (folder / name).resolve().is_relative_to(folder.resolve()):
            (folder / name).unlink(missing_ok=True)
    _list(manifest, site)


def _listed(manifest: Path) -> set[str]:
    try:
        return set(map(str, json.loads(manifest.read_bytes())["files"]))
    except FileNotFoundError:
        return set()
    except (ValueError, LookupError, TypeError):
        raise ProjectError(f"{manifest} is damaged", hint="remove its folder") from None


def _list(manifest: Path, names: Iterable[str]) -> None:
    manifest.write_text(json.dumps({"version": _VERSION, "files": sorted(names)}), "utf-8")


def _script(name: str, data: Callable[[Catalog], Any], catalog: Catalog) -> str:
    """A script, not JSON, as a browser fetches nothing for a page that it has opened from disk."""
    return f"const {name}Data = {json.dumps(data(catalog), separators=(',', ':'))};\n"


class _Findable(NamedTuple):
    """Something that the search finds."""

    name: str
    kind: str
    url: str
    note: str
    words: str
    """Further words that find it."""
    owner: str = ""
    """What it is a part of, so that `owner.name` finds it too."""


def _search_data(catalog: Catalog) -> list[_Findable]:
    return list(_findable(catalog))


def _findable(catalog: Catalog) -> Iterator[_Findable]:
    for kind, entries in catalog.sections.items():
        for entry in entries.values():
            words = " ".join([entry.title, *(word for values in entry.facets.values() for word in values)])
            yield _Findable(entry.id, "script table" if entry.table else kind, entry.url, entry.teaser, words)
    yield from _findable_columns(catalog)
    for topic in describe().topics:
        for block in topic.blocks:
            url = f"options/{topic.name}.html#{block.name}"
            note = block.doc.partition("\n")[0].replace("`", "")
            yield _Findable(block.name, "type", url, note, " ".join(block.older_names))
            for option in block.options:
                words = " ".join([*option.other_keys, option.doc])
                yield _Findable(option.key, "option", f"{url}.{option.key}", "", words, block.name)


def _findable_columns(catalog: Catalog) -> list[_Findable]:
    """Those that have only inherited their text come last, so that the original is found first."""
    own: list[_Findable] = []
    inherited: list[_Findable] = []
    for id_, entry in catalog.data_objects.items():
        for number, (name, _) in enumerate(catalog.survey.columns.get(id_) or ()):
            url = f"{entry.url}#column-{number}"
            texts = catalog.column_texts.of(f"{id_}.{name}")
            if "" not in texts:
                own.append(_Findable(name, "column", url, "", "", id_))
            for path, text in texts.items():
                label, kind = (f"{name}.{path}", "field") if path else (name, "column")
                found = inherited if text.inherited_from else own
                found.append(_Findable(label, kind, url, text.html.striptags(), "", id_))
    return own + inherited


def _facets(entries: Iterable[CatalogEntry]) -> dict[str, list[tuple[str, int]]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        for facet, values in entry.facets.items():
            counts[facet].update(values)
    return {facet: sorted(values.items()) for facet, values in counts.items()}


def _duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("millpond.catalog"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        "facets": _facets,
        "duration": _duration,
        "inline": inline,
        "discreet": without_credentials,
        "number": "{:,}".format,
        "utc": lambda time: time.astimezone(UTC),
        "counted": counted,
        "roughly": roughly,
    }
    return templates
