import os

import pytest
from deploy.working_copy import WorkingCopy
from oozie.stand_ins import Cluster


@pytest.fixture(autouse=True)
def _plain_git(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("GIT_", "GITHUB_", "CI_COMMIT", "MILLPOND_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def work(tmp_path, capsys):
    return WorkingCopy(tmp_path.resolve() / "shop", capsys)
