import pytest

from millpond.diagnostics import ProjectError
from millpond.render import declared_profiles


def written(out):
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in out.rglob("*") if path.is_file()}


def test_find_stays_out_of_data_and_tools(project):
    others = [
        "t/_delta_log/0.json",
        "t/a.conf",
        "env/pyvenv.cfg",
        "env/a.conf",
        "p/day=1/a.conf",
        ".x/a.conf",
        "a/.conf",
    ]
    tree = project(dict.fromkeys(["b.conf", "a/z.conf", "a/z.txt", *others], ""))
    (tree.root / "a/up").symlink_to(tree.root)
    (tree.root / "a/loop").symlink_to("loop")
    assert tree.find(".conf", ".json") == ["a/z.conf", "b.conf"]


def test_binaries_data_and_listed_files_are_copied_and_modes_kept(project, tmp_path):
    same = dict.fromkeys(
        ["a.csv", "a.py", "in/a.json", "raw/b.txt", "docs/x/a.md", "b/c.j2", "p/day=1/a.json"], b"{{gone}}"
    )
    same |= {"lib.so": b"\x7fELF\0{{x}}\xff", "latin.txt": b"caf\xe9", "empty": b""}
    tree = project({".conf": 'x: é, verbatim: [docs, "*.j2"]', "run.sh": "\ufeff{{x}}\r\n", **same})
    (tree.root / "run.sh").chmod(0o751)
    tree.write(tmp_path / "out", verbatim=[tree.root / "in", tree.root / "raw/*.txt"])
    assert written(tmp_path / "out") == {**same, "run.sh": "\ufeffé\r\n".encode()}
    assert (tmp_path / "out/run.sh").stat().st_mode & 0o777 == 0o751


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_template_in_another_encoding_is_an_error(project, encoding):
    [found] = project({".conf": "x: 1", "a.sql": "é {{x}}".encode(encoding)}).problems()
    assert "not UTF-8" in found.message


def test_output_holds_no_variables_and_nothing_of_other_profiles(project, tmp_path):
    files = {
        ".conf": 'include "secrets.conf"',
        "secrets.conf": "live.password: hunter2",
        ".env": "A=hunter2",
        "envConfig/live.conf": "a: hunter2{{gone}}",
        "envConfig/dev.conf": "a: 1",
        "x_package_live.json": '{"a": "hunter2"}',
        "p.conf": 'include ".shared/base.conf"',
        ".shared/base.conf": "b: {{CURRENT_PROFILE}}",
    }
    project(files, "dev").write(tmp_path / "out")
    assert sorted(written(tmp_path / "out")) == [".shared/base.conf", "envConfig/dev.conf", "p.conf"]
    assert (tmp_path / "out/.shared/base.conf").read_text() == "b: dev"


def test_written_script_keeps_the_tags_of_its_package(project, tmp_path):
    files = {
        ".conf": "a: 1, b: 1",
        "s.sqrl": "{{a}} {{#b}}{{a}}{{b}}{{/b}}",
        "package.json": '{"script":{"config":{"b":2}}}',
    }
    project(files).write(tmp_path / "out")
    assert (tmp_path / "out/s.sqrl").read_text() == "1 {{#b}}1{{b}}{{/b}}"


def test_errors_write_nothing(project, tmp_path):
    with pytest.raises(ProjectError, match="no variable 'x'"):
        project({".conf": "", "a": "", "b": "{{x}}"}).write(tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("out", [".", "..", "jobs", "jobs/a.conf", ".plugins"])
def test_rendering_never_replaces_the_project(project, out):
    tree = project({".conf": "", "jobs/a.conf": ""})
    with pytest.raises(ProjectError, match="cannot render into"):
        tree.write(tree.root / out)


def test_output_inside_the_project_does_not_join_it(project):
    for value in "12":
        tree = project({".conf": f"x: {value}", "a.conf": "a = {{x}}"})
        tree.write(tree.root / "build")
    assert project({}).find() == ["a.conf"]
    assert (tree.root / "build/a.conf").read_text() == "a = 2"


ESCAPES = {  # files, and a link to make
    "include in variables": ({".conf": 'include "../outside/x.conf"'}, None),
    "include from the project": ({".conf": 'include file("../outside/x.conf")'}, None),
    "linked file": ({}, ("a.txt", "x.conf")),
    "linked folder": ({}, ("a", ".")),
    "linked variables": ({"a/b": ""}, ("a/.conf", "x.conf")),
    "linked partial": ({"a": "{{>.p/x.conf}}"}, (".p", ".")),
    "linked plugin": ({"a.plug": 'run: ".p"'}, (".p", ".")),
}


@pytest.mark.parametrize(("files", "link"), ESCAPES.values(), ids=list(ESCAPES))
def test_confined_tree_reads_nothing_outside(project, tmp_path, files, link):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/x.conf").write_text("x: 1")
    free = project({".conf": "", **files})
    if link:
        (free.root / link[0]).symlink_to(tmp_path / "outside" / link[1])
    assert free.problems() == []
    assert "outside the project" in project({}, confined=True).problems()[0].message


def test_confined_pipeline_and_profiles_include_nothing_outside(project, tmp_path):
    include = f'include "{tmp_path.as_posix()}/x.conf"'
    tree = project({"a.conf": include}, confined=True)
    with pytest.raises(ProjectError, match=r"a.conf:1:9: error: .* outside the project"):
        tree.document("a.conf")
    project({".conf": include})
    with pytest.raises(ProjectError, match="outside the project"):
        declared_profiles(tree.root, confined=True)


def test_confined_tree_sees_no_environment(project, monkeypatch):
    monkeypatch.setenv("SERVER_KEY", "k")
    files = {".conf": "a: none, a: ${?SERVER_KEY}", "a": "{{a}}"}
    assert [project(files, confined=confined).source("a").text for confined in (False, True)] == ["k", "none"]


@pytest.mark.parametrize(("used", "other"), [("m_package_a", "m_package_b"), ("package", "test-package")])
def test_a_released_script_keeps_only_the_tags_that_its_own_package_fills(project, used, other):
    script = '{"config": {"db": {"port": 2}}, "shared": {"lib": {"path": "lib", "config": {"v": 3}}}}'
    files = {
        ".conf": "profiles: [{name: a}, {name: b}], v: 1, db { host: h, port: 1 }",
        f"{used}.json": f'{{"script": {script} }}',
        f"{other}.json": '{"script": {"config": {"v": 9} } }',
        "m.sqrl": "{{v}} {{db.host}} {{db.port}}",
        "lib/part.sqrl": "{{v}}",
    }
    contents = project(files, "a").contents()
    assert (contents["m.sqrl"][1], contents["lib/part.sqrl"][1]) == ("1 h {{db.port}}", "{{v}}")
