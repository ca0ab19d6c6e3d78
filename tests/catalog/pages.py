"""Writes a project's site, and reads its pages as plain text."""

import html
import re

KINDS_OF_PAGE = (
    *("index", "data-objects", "data-objects/revenue", "actions/sum-revenue", "connections/warehouse", "lineage"),
    *("runs", "runs/3", "schedules", "sandboxes", "options", "options/actions"),
)
MARKUP = "<img src=x onerror=alert(1)></script>"


def written(lake, *arguments):
    result = lake.cli("catalog", "--out", "site", *arguments)
    assert result.status == 0, result.err
    return lake.root / "site"


def plain(markup):
    markup = re.sub(r"</?(span|code|strong)\b[^>]*>", "", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def words(path):
    return plain(path.read_text())


def everything(site):
    return "\n".join(path.read_text() + words(path) for path in site.rglob("*.*") if "options" not in path.parts[-2])


def long_chain(lake):
    """Declares four tables in a row, whose long ids differ only in the middle, and gives the ids."""
    ids = [f"a-very-long-name-of-a-table-of-the-lake-{number}-with-the-same-end" for number in range(4)]
    lines = [f'dataObjects.{id_} {{ type = CsvFileDataObject, path = {id_}, schema = "id int" }}' for id_ in ids]
    lines += [f"actions.a{n} {{ type = CopyAction, inputId = {ids[n]}, outputId = {ids[n + 1]} }}" for n in range(3)]
    lake.configure("\n".join(lines))
    return ids
