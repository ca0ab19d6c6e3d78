"""The options as Markdown pages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from millpond.catalog.options import Option, OptionGroup, ReferencePage, ValueShape, describe
from millpond.diagnostics import ProjectError

_NOTICE = "<!-- Written by `millpond schema --markdown docs/reference`, from the settings classes. -->"
_INTRODUCTION = """\
Every type and option. `millpond catalog` has the same with a search, and `millpond schema` prints it as JSON Schema.

- A key may be written in camelCase, kebab-case or snake_case, and a choice in any letter case.
- A type may have SDLB's package before it, as in `io.smartdatalake.workflow.action.CopyAction`.
- A *secret* is literal text or a reference such as `"###ENV#DB_PASSWORD###"`. Its twin that ends in `Variable` takes
  `"ENV#DB_PASSWORD"`."""


def write_reference(folder: Path) -> list[str]:
    """Also removes the pages that it wrote earlier and that are gone."""
    pages = reference_pages()
    ours = [path for path in folder.glob("*.md") if path.read_bytes().startswith(_NOTICE.encode())]
    for path in (folder / name for name in pages):
        if path.exists() and path not in ours:
            raise ProjectError(f"{path} was not written by this command", hint="name another folder")
    for path in ours:
        path.unlink()
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in pages.items():
        (folder / name).write_text(text, "utf-8")
    return list(pages)


def reference_pages() -> dict[str, str]:
    topics = describe().topics
    rows = [f"| [{topic.title}]({topic.name}.md) | {topic.doc} |" for topic in topics]
    pages = {"README.md": ["# Reference", _INTRODUCTION, "\n".join(["| Page | Covers |", "|---|---|", *rows])]}
    pages |= {f"{topic.name}.md": list(_page(topic)) for topic in topics}
    return {name: "\n\n".join([_NOTICE, *filter(None, parts)]) + "\n" for name, parts in pages.items()}


def _page(topic: ReferencePage) -> Iterator[str]:
    yield from (f"# {topic.title}", topic.doc)
    types = [block for block in topic.blocks if block.kind]
    common = list[Option]()
    if len(types) > 1:
        yield ", ".join(f"[{block.name}](#{block.name.lower()})" for block in types)
        common = [option for option in types[0].options if all(option in block.options for block in types)]
    if common:
        yield from ("## Options of every type", _table(common))
    for block in topic.blocks:
        yield from _section(block, [option for option in block.options if not block.kind or option not in common])


def _section(block: OptionGroup, options: Sequence[Option]) -> Iterator[str]:
    yield from (f"## {block.name}", block.doc)
    if block.older_names:
        yield f"Also named {_codes(block.older_names)}."
    if options:
        yield _table(options)


def _table(options: Sequence[Option]) -> str:
    rows = [["Key", "Value", "Default", "Meaning"], ["---"] * 4]
    for option in options:
        default = "required" if option.is_required else option.default and f"`{option.default}`"
        also = f" Also {_codes(option.other_keys)}." if option.other_keys else ""
        rows.append([f"`{option.key}`", _shape(option.shape), default, option.doc + also])
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)


def _shape(shape: ValueShape) -> str:
    inner = shape.innermost
    if inner.name:
        anchor = f"#{inner.name.lower()}" if inner.form == "block" else ""
        return f"{shape.containers}[{inner.name}]({describe().topic_of[inner.name].name}.md{anchor})"
    return shape.containers + (_codes([repr(choice)[1:-1] for choice in inner.choices]) or inner.form)


def _codes(words: Sequence[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)
