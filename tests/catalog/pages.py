"""Writes a project's site, and reads its pages as plain text."""

import html
import re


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
