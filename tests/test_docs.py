"""Runs the examples in the manual.

A block opened with `file=NAME` is written to that file. In a `console` block, each `$ millpond ...` line is run, and
must print the lines that follow it, in which `...` stands for anything.
"""

import re
import shlex

import pytest
from scratch_project import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name(page):
    return page.relative_to(REPOSITORY).as_posix()


def pattern(expected):
    words = (r"\s*".join(map(re.escape, piece.split())) for piece in expected.split("..."))
    return r"\s*" + ".*".join(words) + r"\s*"


@pytest.mark.parametrize("page", [page for page in PAGES if "```console" in page.read_text()], ids=name)
def test_examples(lake, page, monkeypatch):
    monkeypatch.chdir(lake.root)
    for language, file, text in BLOCK.findall(page.read_text()):
        if file:
            lake.write(file, text)
        elif language == "console":
            for command, _, expected in (step.partition("\n") for step in re.split(r"(?m)^\$ ", text)[1:]):
                program, *arguments = shlex.split(command)
                assert program == "millpond"
                result = lake.cli(*arguments)
                shown = (result.out + result.err, result.err + result.out)
                assert any(re.fullmatch(pattern(expected), text, re.DOTALL) for text in shown), f"{command}\n{shown[0]}"
                assert result.status == 0 or re.search("error|fail", expected, re.IGNORECASE), f"{command}\n{shown[0]}"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
