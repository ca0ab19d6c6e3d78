import pytest

from millpond import hocon
from millpond.diagnostics import ProjectError

BASE = {
    ".conf": "profiles: [{name: dev}, {name: eu.live}], owner: team, queue: project, size: project",
    ".plugins/copy/.conf": "queue: plugin, size: plugin, dev.table: default",
    ".plugins/copy/job.xml": "{{PLUGIN_INSTANCE_PATH}} {{owner}} {{queue}} {{size}} {{table}}",
    ".plugins/copy/sql/load.sql": "{{CURRENT_DIR}} {{PLUGIN_INSTANCE_NAME}}",
}
PLUG = 'run: ".plugins/copy"\nwith { size: plug, eu.live { table: ${owner}-${CURRENT_DIR} }, dev {} }'


@pytest.mark.parametrize(("profile", "table"), [("dev", "default"), ("eu.live", "team-a")])
def test_plug_renders_its_plugin_into_its_folder(project, profile, table):
    tree = project({**BASE, "jobs/a/one.plug": PLUG}, profile)
    assert tree.find() == ["jobs/a/job.xml", "jobs/a/sql/load.sql"]
    assert tree.source("jobs/a/job.xml").text == f"jobs/a/one team plugin plug {table}"
    assert tree.source(tree.root / "jobs/a/sql/load.sql").text == "sql one"
    assert tree.problems() == []


def test_plugin_generates_hocon_with_includes(project):
    files = {
        ".conf": "",
        "plugins/t/p.conf": 'include "more.hocon"\nobjects.{{PLUGIN_INSTANCE_NAME}}.path = {{path}}',
        "plugins/t/more.hocon": "names += {{PLUGIN_INSTANCE_NAME}}",
        **{f"{n}/{n}.plug": f'run: plugins/t, with.path: "s3://{n}"' for n in "ab"},
    }
    tree = project(files)
    result = hocon.resolve([tree.document(name) for name in tree.find(".conf")])
    assert hocon.to_python(result) == {"names": ["a", "b"], "objects": {n: {"path": f"s3://{n}"} for n in "ab"}}
    origin = result.fields["objects"].key_origins["b"]
    assert (str(origin), str(origin.source.via)) == ("plugins/t/p.conf:2:9", "b/b.plug:1:1")


def test_error_names_the_template_and_the_plug(project):
    [found] = project({**BASE, "a/a.plug": PLUG, ".plugins/copy/x.sql": "\n {{tabel}}"}, "dev").problems()
    assert str(found).splitlines()[0] == ".plugins/copy/x.sql:2:2: error: there is no variable 'tabel'"
    assert "used by a/a.plug:1:1" in str(found)


MISTAKES = {
    "no values for the profile 'dev'": {"a/a.plug": 'run: ".plugins/copy", with.eu.live {}'},
    "did you mean '.plugins/copy'?": {"a/a.plug": 'run: ".plugins/cpy", with.dev {}'},
    "outside the project": {"a/a.plug": 'run: "../elsewhere", with.dev {}'},
    "inside the plugin": {"a/a.plug": 'run: ".", with.dev {}'},
    "names no plugin": {"a/a.plug": "with.dev {}"},
    "did you mean 'with'?": {"a/a.plug": 'run: ".plugins/copy", wiht.dev {}'},
    "must be a block": {"a/a.plug": 'run: ".plugins/copy", with: 1'},
    "but a/0.plug already has": {"a/0.plug": PLUG, "a/a.plug": PLUG},
    "generates a/job.xml, but the project": {"a/a.plug": PLUG, "a/Job.xml": ""},
    "generates a/sql/load.sql, but the project": {"a/a.plug": PLUG, "a/sql": ""},
    "cannot hold a plug": {"a/a.plug": PLUG, ".plugins/copy/inner.plug": ""},
}


@pytest.mark.parametrize(("message", "files"), MISTAKES.items())
def test_mistake_in_a_plug(project, message, files):
    tree = project({**BASE, **files}, "dev")
    found = tree.problems()[0]
    assert (found.file, message in str(found)) == ("a/a.plug", True)
    with pytest.raises(ProjectError):
        tree.find(".conf")


def test_plug_without_a_root_conf_is_not_ignored(project):
    assert "no root '.conf'" in project({"a.plug": PLUG}).problems()[0].message
