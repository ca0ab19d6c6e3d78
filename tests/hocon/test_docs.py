import json
import re
from pathlib import Path

from millpond import hocon
from millpond.diagnostics import Source


def test_example_of_the_manual():
    page = (Path(__file__).parents[2] / "docs/hocon.md").read_text(encoding="utf-8")
    text, expected = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    result = hocon.resolve([hocon.parse(Source("a.conf", text))], env={})
    assert hocon.to_python(result)["dataObjects"] == json.loads(expected)
