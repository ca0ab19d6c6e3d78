import json
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest

from millpond import hocon
from millpond.diagnostics import ProjectError
from millpond.render import declared_profiles

PROFILES = 'profiles: [{name: "eu.live", description: ""}, {name: dev}]\n'


def configuration(tree, name):
    return hocon.to_python(hocon.resolve([tree.document(name)], env={}))


def test_profile_block_adds_to_its_file_and_the_nearest_folder_wins(project):
    files = {
        ".conf": PROFILES + "retries: 3, tags: [a], eu { zone: west, live { queue: fast, db { host: h, port: 1 } } }",
        "jobs/.conf": "queue: slow, db.port: 2, tags += b, eu.live.out: ${db.host}/x",
        "a.txt": "{{retries}} {{queue}} {{db.port}} {{eu.zone}}",
        "jobs/deep/a.txt": "{{retries}} {{queue}} {{db.host}}:{{db.port}} {{#tags}}{{.}}{{/tags}} {{out}}",
    }
    tree = project(files, "eu.live")
    assert tree.source("a.txt").text == "3 fast 1 west"
    assert tree.source("jobs/deep/a.txt").text == "3 slow h:2 ab h/x"


def test_another_profile_needs_none_of_its_variables_and_shows_none(project):
    files = {".conf": PROFILES + "eu.live { a: 1, key: ${LIVE_KEY} }, dev { a: ${eu.live.a} }", "a": "{{eu.live.a}}"}
    tree = project(files, "dev", env={})
    assert tree.variables()["a"] == 1
    assert [found.message for found in tree.problems()] == ["there is no variable 'eu.live.a'"]


def test_profiles_come_from_three_places(project):
    tree = project({".conf": PROFILES + "x: ${PROJECT_DIR}", "envConfig/qa.conf": "", "shop_package_dev.json": "{}"})
    project({"shop_package_uat.json": "{}"})
    assert declared_profiles(tree.root) == ["eu.live", "dev", "qa", "uat"]


@pytest.mark.parametrize(
    ("conf", "message"),
    [
        ("profiles: dev", "must be a list"),
        ("profiles: [{nam: dev}]", "did you mean 'name'"),
        ('profiles: [{name: "../x"}]', "cannot be the name"),
        (PROFILES + "dev: 1", "must be a block"),
        ("base: 1, a: ${bsae}", "did you mean 'base'"),
        ("a: ${PROJECT_DRI}", "did you mean 'PROJECT_DIR'"),
        ("a: hdfs:///x", "double quotes"),
        ("verbatim: [{}]", "must list paths"),
    ],
)
def test_mistake_in_variables_is_reported_once(project, conf, message):
    [found] = project({".conf": conf, "a": "{{a}}", "b/c": "{{a}}"}, "dev").problems()
    assert found.file == ".conf"
    assert message in str(found)


def test_system_variables(project):
    text = "{{CURRENT_PATH}} {{CURRENT_DIR}} {{CURRENT_PROFILE}} {{DEPLOY_GMT_DATETIME}} {{FAR_FUTURE_DATE}}"
    now = datetime(2000, 2, 29, 12, 30, tzinfo=UTC)
    tree = project({".conf": PROFILES, "a/b/c.txt": text}, "eu.live", system={"PROJECT_DIR": "/p"}, now=now)
    assert tree.source("a/b/c.txt").text == "/p/a/b b eu.live 2000-02-29T12:30Z 2100-02-28"


def test_random_variables_repeat_for_one_commit(project):
    files = {".conf": "", "a": "{{_rnd_alnum_10_}} {{{_rnd_alnum_10_}}}"}
    first, again, other = (project(files, system={"CURRENT_REF": ref}).source("a").text for ref in "aab")
    assert first == again != other
    assert [len(word) for word in set(first.split())] == [10, 10]


def test_every_missing_variable_is_an_error_with_a_suggestion(project):
    tree = project({".conf": "dir: x, db.host: h", "a.xml": "<a>\n/data/{{dri}}\n{{db.hots}} {{bd.host}}</a>"})
    assert [(found.line, found.column, found.hint) for found in tree.problems()] == [
        (2, 7, "did you mean 'dir'?"),
        (3, 1, "did you mean 'db.host'?"),
        (3, 13, "did you mean 'db.host'?"),
    ]


def test_section_may_ask_for_a_missing_variable_but_a_near_miss_is_a_warning(project):
    tree = project({".conf": "enabled: true", "a": "{{^queue}}default{{/queue}}{{#enabeld}}!{{/enabeld}}"})
    assert tree.source("a").text == "default"
    assert [(found.severity, found.hint) for found in tree.problems()] == [("warning", "did you mean 'enabled'?")]


TEXTS = {
    "{{id}} {{version}} {{on}} [{{nothing}}]": "007 1.50 true []",
    "${a} %{b} ~{c} ${ {{id}} }": "${a} %{b} ~{c} ${ 007 }",
    "{{#zero}}0{{/zero}}{{#nothing}}n{{/nothing}}{{^none}}e{{/none}}": "0e",
    "{{#rows}}\n{{name}}{{id}}\n{{/rows}}\n": "a007\nb1\n",
    "{{#on}}{{^on}}x{{/on}}y{{/on}}": "y",
    "{{=<% %>=}}{{id}} <%id%>": "{{id}} 007",
    "{{again}}": "{{id}}",
    "a\n  {{>parts/p}}\nb": "a\n  007\n  .\nb",
}


@pytest.mark.parametrize(("template", "expected"), TEXTS.items())
def test_text(project, template, expected):
    conf = 'id:007, version:1.50, on:true, nothing:null, zero:0, none:[], again:"{{id}}", rows:[{name:a},{name:b,id:1}]'
    tree = project({".conf": conf, "x/a.txt": template, "parts/p.mustache": "{{id}}\n.\n"})
    assert tree.source("x/a.txt").text == expected


MISTAKES = {
    "{{#l}}": "never closed",
    "{{#l}}{{/m}}": "the open section is 'l'",
    "{{}}": "holds no name",
    "{{l} and {{l}}": "is not closed",
    "{{l": "never closed",
    "{{=x=}}": "two delimiters",
    "{{<base}}{{/base}}": "inheritance",
    "{{l}}": "is a list or a block",
    "{{>gone}}": "no partial 'gone'",
    "{{>../outside}}": "outside the project",
    "{{>a.txt}}": "nested more than 100",
    "{{#l}}" * 101: "nested more than 100",
    "{{#l}}" * 30 + "x" * 10_000 + "{{/l}}" * 30: "expands to more than",
}


@pytest.mark.parametrize(("template", "message"), MISTAKES.items(), ids=range(len(MISTAKES)))
def test_mistake_in_a_template(project, template, message):
    [found] = project({".conf": "l: [1, 2]", "a.txt": "\n" + template}).problems()
    assert (found.file, found.line) == ("a.txt", 2)
    assert message in str(found)


@pytest.mark.parametrize("value", ["a<b & 'c' \"d\" ]]> --", "hdfs://h/x#y", "C:\\new\nline", "${x}, y", "", "a/", "é"])
def test_a_value_arrives_unchanged_in_every_kind_of_file(project, value):
    tree = project(
        {
            ".conf": f"v: {json.dumps(value)}",
            "a.xml": "<a b='{{v}}'><!-- {{v}} --><c>{{v}}</c><d><![CDATA[{{v}}]]></d></a>",
            "a.json": '{"a": "\\"{{v}}", "b": {{v}}}',
            "a.conf": '# "{{v}}\na = "{{v}}"\nb = {{v}}\nc = """{{v}}"""\nd = {{v}}/x\ne = {{v}}{{v}}"/"{{v}}',
            "a.properties": "a={{v}}",
            "a.sql": "{{v}}",
        }
    )
    xml = ElementTree.fromstring(tree.source("a.xml").text)
    assert [xml.get("b"), xml.findtext("c"), xml.findtext("d")] == [value] * 3
    assert json.loads(tree.source("a.json").text) == {"a": f'"{value}', "b": value}
    assert list(configuration(tree, "a.conf").values()) == [value] * 3 + [f"{value}/x", f"{value}{value}/{value}"]
    assert configuration(tree, "a.properties") == {"a": value}
    assert tree.source("a.sql").text == value


def test_lists_and_raw_text_in_hocon(project):
    tree = project({".conf": 'l: [a, 1], s: "x, y", n: 2', "a.conf": "a = {{l}}, b = [{{{s}}}], c = {{n}}"})
    assert configuration(tree, "a.conf") == {"a": ["a", 1], "b": ["x", "y"], "c": 2}


def test_error_in_rendered_text_points_at_the_template(project):
    files = {".conf": "l: [a, b, c]", "a.conf": "{{#l}}\n{{.}} = 1\n{{/l}}\n{{>p}}", "p.mustache": "\nx = @"}
    with pytest.raises(ProjectError, match=r"(?s)p.mustache:2:5: error.*used by a.conf:4:1"):
        project(files).document("a.conf")


def test_without_a_root_conf_files_pass_through(project):
    tree = project({"a.sqrl": "{{x}}", "sub/.conf": "x: 1"})
    assert (tree.templated, tree.source("a.sqrl").text, tree.source("gone"), tree.problems()) == (
        False,
        "{{x}}",
        None,
        [],
    )
    assert tree.source("a.sqrl", {"x": 2}).text == "2"


def test_script_config_is_laid_over_the_folder(project):
    tree = project({".conf": "db { host: h, port: 1 }", "a.sqrl": "{{db.host}} {{db.port}} {{only}}"})
    assert tree.source("a.sqrl", {"db": {"port": 2}, "only": "{{x}}"}).text == "h 2 {{x}}"
    assert tree.problems() == []


@pytest.mark.parametrize("name", ["a.sqrl", "a.table.sql"])
def test_a_value_cannot_end_a_quote_or_a_comment_in_a_script(project, name):
    text = "-- it's {{n}}\n/* it's {{c}} */ 'it''s {{v}}' `{{v}}` {{v}} '{{{v}}}'"
    tree = project({".conf": 'v: "a\'b`", n: "x\\ny", c: "*/"', name: text})
    assert tree.source(name).text == "-- it's x y\n/* it's * / */ 'it''s a''b`' `a'b``` a'b` 'a'b`'"
