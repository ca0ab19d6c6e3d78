import pytest
from scratch_project import ScratchProject
from web_server import WebServer

pytest_plugins = ["suites", "database_servers", "spark_server"]


@pytest.fixture
def lake(tmp_path, engine_options, capsys, monkeypatch):
    """An empty project. spark_server.py says which tests run it on each engine."""
    monkeypatch.delenv("MILLPOND_PROFILE", raising=False)
    (tmp_path / "project").mkdir()
    return ScratchProject(tmp_path / "project", engine_options, capsys)


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def other_web():
    with WebServer() as server:
        yield server
