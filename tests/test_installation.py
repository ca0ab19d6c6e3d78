"""Millpond as users get it, away from this checkout."""

import shutil
import site
import subprocess
import sys
import venv

import pytest
from scratch_project import REPOSITORY, require


def call(*command, folder=None):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_init_then_run(tmp_path, source, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    if source == "git":
        require((REPOSITORY / ".git").exists() and shutil.which("git"), "needs a git checkout")
    origin = f"git+{REPOSITORY.as_uri()}" if source == "git" else REPOSITORY
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, origin)
    venv.create(environment := tmp_path / "environment")
    [packages] = environment.glob("lib/*/site-packages")
    # Dependencies are borrowed, so that nothing is downloaded. The checkout's own path file is not followed from here.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    install = ["install", "--no-deps", "--no-compile", "--ignore-installed", *tmp_path.glob("*.whl")]
    call(sys.executable, "-m", "pip", "--python", environment / "bin/python", *install)
    assert str(packages) in call(environment / "bin/python", "-c", "import millpond; print(millpond)", folder=tmp_path)
    call(environment / "bin/millpond", "init", "shop", folder=tmp_path)
    assert "historize-customers succeeded" in call(environment / "bin/millpond", "run", folder=tmp_path / "shop")
    assert (tmp_path / "shop/.gitignore").exists()


def test_the_example_runs_offline(lake):
    ignore = shutil.ignore_patterns("lake", ".millpond")
    shutil.copytree(REPOSITORY / "examples/airports", lake.root, ignore=ignore, dirs_exist_ok=True)
    assert lake.project().check() == []
    lake.run()
    assert lake.sql("select iso_country, airports from countries") == [("CH", 3), ("FR", 2), ("NO", 2)]
