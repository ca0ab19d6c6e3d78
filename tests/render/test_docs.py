import re
from pathlib import Path


def test_example_of_the_manual(project):
    page = (Path(__file__).parents[2] / "docs/templates.md").read_text(encoding="utf-8")
    *files, (name, expected) = re.findall(r"`(\S+)`\n```\w+\n(.*?)```", page, re.DOTALL)
    assert project(dict(files), "eu.live").source(name).text == expected
