"""Compares with the recorded answers of Lightbend Config, the reference implementation."""

import csv
import json
from pathlib import Path

import pytest

from millpond import hocon
from millpond.diagnostics import ProjectError

CASES = Path(__file__).parents[3] / "shared" / "cases" / "hocon"
if not CASES.is_dir():
    pytest.skip("the recorded HOCON cases are not beside the repository", allow_module_level=True)

INDEX = csv.DictReader((CASES / "INDEX.tsv").read_text(encoding="utf-8").splitlines(), delimiter="\t")
ROWS = [row for row in INDEX if "oracle quirk" not in row["note"]]


@pytest.mark.parametrize("row", ROWS, ids=[row["id"] for row in ROWS])
def test_recorded_case(row):
    def load():
        documents = [hocon.parse_file(CASES / name, name=name) for name in row["inputs_later_wins"].split(",")]
        return hocon.resolve(documents, env=json.loads((CASES / "ENV.json").read_bytes()))

    if row["expected"].endswith(".error"):
        with pytest.raises(ProjectError) as caught:
            load()
        assert caught.value.diagnostics[0].line
        return
    result = load()
    assert hocon.to_python(result) == json.loads((CASES / row["expected"]).read_bytes())
    if (texts := CASES / row["expected"].replace(".expected.", ".text.")).exists():
        assert {key: value.text for key, value in result.fields.items()} == json.loads(texts.read_bytes())
