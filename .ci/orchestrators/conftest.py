import re
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[2] / "docs/orchestrators.md"


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """A folder with the files of the manual's examples."""
    for name, text in re.findall(r"(?ms)^```\w+ file=(\S+)\n(.*?)^```$", MANUAL.read_text()):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    monkeypatch.delenv("OPENLINEAGE_URL", raising=False)
    return tmp_path
