import pytest

from millpond.render import render


@pytest.fixture
def project(tmp_path):
    """Writes files into a project folder, and returns its tree."""
    root = tmp_path / "project"

    def build(files, profile=None, **options):
        root.mkdir(exist_ok=True)
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return render(root, profile, **options)

    return build
