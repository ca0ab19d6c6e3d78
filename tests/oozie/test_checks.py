import pytest

from millpond import oozie
from millpond.render import render

WORKFLOW = """<workflow-app xmlns="uri:oozie:workflow:0.5" name="load">
  <start to="load"/>
  <action name="load">
    <shell xmlns="uri:oozie:shell-action:0.3">
      <exec>load.sh</exec>
      <argument>${input}</argument>
      <file>load.sh#load.sh</file>
    </shell>
    <ok to="end"/>
    <error to="fail"/>
  </action>
  <kill name="fail"><message>${wf:errorMessage(wf:lastErrorNode())}</message></kill>
  <end name="end"/>
</workflow-app>
"""
COORDINATOR = """<coordinator-app xmlns="uri:oozie:coordinator:0.4" name="load"
    frequency="${coord:days(1)}"
    start="2024-01-01T00:00Z"
    end="2030-01-01T00:00Z"
    timezone="Europe/Berlin">
  <controls><timeout>-1</timeout><execution>FIFO</execution></controls>
  <datasets>
    <include>{{PROJECT_DIR}}/datasets/raw.xml</include>
    <dataset name="clean" frequency="1440" initial-instance="2024-01-01T00:00Z" timezone="UTC">
      <uri-template>/clean/${YEAR}</uri-template>
    </dataset>
  </datasets>
  <input-events>
    <data-in name="in1" dataset="raw">
      <start-instance>${coord:current(-2)}</start-instance><end-instance>${coord:current(0)}</end-instance>
    </data-in>
  </input-events>
  <output-events>
    <data-out name="out" dataset="clean"><instance>${coord:current(0)}</instance></data-out>
  </output-events>
  <action>
    <workflow>
      <app-path>{{CURRENT_PATH}}/workflow.xml</app-path>
      <configuration><property><name>input</name><value>${coord:dataIn('in1')}</value></property></configuration>
    </workflow>
  </action>
</coordinator-app>
"""
DATASETS = """<datasets>
  <dataset name="raw" frequency="${coord:hours(1)}" initial-instance="2020-01-01T00:00Z" timezone="Universal">
    <uri-template>/raw/${YEAR}</uri-template>
  </dataset>
</datasets>
"""
BUNDLE = """<bundle-app xmlns="uri:oozie:bundle:0.2" name="all">
  <controls><kick-off-time>2024-01-01T00:00Z</kick-off-time></controls>
  <coordinator name="a"><app-path>{{PROJECT_DIR}}/jobs/load</app-path></coordinator>
  <coordinator name="b"><app-path>${elsewhere}</app-path></coordinator>
</bundle-app>
"""
W, C, D, B = "jobs/load/workflow.xml", "jobs/load/coordinator.xml", "datasets/raw.xml", "bundle.xml"
FILES = {".conf": "", W: WORKFLOW, C: COORDINATOR, D: DATASETS, B: BUNDLE, "jobs/load/load.sh": "true"}
DAILY = "${coord:days(1)}"


@pytest.fixture
def tree(tmp_path):
    def build(files):
        for name, text in (FILES | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return render(tmp_path, None)

    return build


def changed(file, old, new):
    assert old in FILES[file]
    return {file: FILES[file].replace(old, new, 1)}


MISTAKES = [
    (W, "</shell>", "</shel>", 8, "<shell> of line 4 is still open"),
    (W, "${input}", "a && b", 6, "write & as &amp;"),
    (W, "<workflow-app", '\n<?xml version="1.0"?><workflow-app', 2, "nothing may stand before"),
    (W, "workflow:0.5", "workflow:0.6", 1, "unknown schema 'uri:oozie:workflow:0.6'"),
    (W, ' xmlns="uri:oozie:workflow:0.5"', "", 1, "names no schema"),
    (W, "shell-action:0.3", "shel-action:0.3", 4, "unknown schema"),
    (W, ' xmlns="uri:oozie:shell-action:0.3"', "", 4, 'xmlns="uri:oozie:shell-action:1.0"'),
    (W, "<exec>load.sh</exec>", "<exce>load.sh</exce>", 5, "did you mean 'exec'?"),
    (W, "<exec>load.sh</exec>", "", 4, "<shell> needs <exec>"),
    (W, "<exec>", "<file>load.sh</file><exec>", 5, "<file> is out of place in <shell>"),
    (W, "<exec>", "<launcher/><exec>", 5, "it exists in uri:oozie:shell-action:1.0"),
    (W, '<ok to="end"/>', '<ok too="end"/>', 9, "did you mean 'to'?"),
    (W, '<ok to="end"/>', '<ok to="ned"/>', 9, "there is no node 'ned'"),
    (W, '<ok to="end"/>', '<ok to="load"/>', 9, "cycle: load -> load"),
    (W, "  <end", '<kill name="fail"><message/></kill><end', 13, "already used in line 12"),
    (W, "load.sh#load.sh", "{{PROJECT_DIR}}/load.sh", 7, "the project has no file 'load.sh'"),
    (C, DAILY, "${coord:day(1)}", 2, "did you mean 'days'?"),
    (C, DAILY, "${coord:days(0)}", 2, "must be positive"),
    (C, DAILY, "4", 2, "under 5 minutes"),
    (C, DAILY, "daily", 2, "'daily' is not a frequency"),
    (C, DAILY, "0 2 * * 0", 2, "from 1 to 7, where 1 is SUN"),
    (C, DAILY, "0 24 * * *", 2, "'24' is not a cron hour"),
    (C, DAILY, "0 0 2 * * ?", 2, "five cron fields"),
    (C, DAILY, "0 0 30 FEB *", 2, "never fires"),
    (C, "2024-01-01T00:00Z", "2024-02-30T00:00Z", 3, "is not a date"),
    (C, "2024-01-01T00:00Z", "2024-01-01T00:00:00Z", 3, "no seconds"),
    (C, "2024-01-01T00:00Z", "2024-01-01", 3, "is not a date"),
    (C, "2030", "2024", 4, "must be after the start"),
    (C, "Europe/Berlin", "europe/berlin", 5, "did you mean 'Europe/Berlin'?"),
    (C, "FIFO", "fifo", 6, "did you mean 'FIFO'?"),
    (C, ">-1<", ">1h<", 6, "whole number"),
    (C, "datasets/raw.xml", "dataset/raw.xml", 8, "did you mean 'datasets/raw.xml'?"),
    (C, '"1440"', '"0 0 * * *"', 9, "datasets take no cron"),
    (C, 'dataset="raw"', 'dataset="rwa"', 14, "there is no dataset 'rwa'"),
    (C, "current(-2)", "current(2)", 15, "starts after its end"),
    (C, "current(-2)", "latest(-2)", 15, "from coord:latest to coord:current"),
    (C, "current(-2)", "curent(-2)", 15, "did you mean 'current'?"),
    (C, "{{CURRENT_PATH}}", "${nameNode}{{PROJECT_DIR}}/jobs/typo", 23, "no file 'jobs/typo/workflow.xml'"),
    (C, "/workflow.xml", "/coordinator.xml", 23, "a <workflow-app> is needed"),
    (C, "dataIn('in1')", "dataIn('in2')", 24, "no <data-in> named 'in2'"),
    (C, "dataIn('in1')", 'dataOut("in1")', 24, "no <data-out> named 'in1'"),
    (D, "2020-", "1969-", 2, "before 1970"),
    (D, ' timezone="Universal"', "", 2, "needs the attribute 'timezone'"),
    (D, "<datasets>", "<datasets><include>{{PROJECT_DIR}}/more.xml</include>", 1, "no file 'more.xml'"),
    (B, "T00:00Z", "", 2, "is not a date"),
    (B, "jobs/load", "jobs/lode", 3, "no file 'jobs/lode/coordinator.xml'"),
    (B, 'name="b"', 'name="a"', 4, "already defined in line 3"),
]


@pytest.mark.parametrize(("file", "old", "new", "line", "words"), MISTAKES, ids=[case[4] for case in MISTAKES])
def test_one_mistake_is_one_error_at_its_line(tree, file, old, new, line, words):
    [found] = oozie.check(tree(changed(file, old, new)))
    assert (found.severity, found.file, found.line) == ("error", file, line)
    assert words in str(found)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        *((C, DAILY, text) for text in ("0/10 22-1 ? * FRI-MON", "0 0 L-2 * *", "0 0 ? jan 2#2", "${24*4}", "${f}")),
        *((C, "Europe/Berlin", zone) for zone in ("GMT+05:30", "GMT+0530", "Universal", "${zone}")),
        (C, "2024-01-01T00:00Z", "2024-1-1T0:0Z"),
        (C, "2024-01-01T00:00Z", "${start}"),
        (C, "{{PROJECT_DIR}}/datasets/raw.xml", "${datasets_file}"),
        (C, "{{PROJECT_DIR}}/datasets/raw.xml", "hdfs:///shared/datasets.xml"),
        (C, "{{CURRENT_PATH}}/workflow.xml", "\n hdfs://name:8020{{CURRENT_PATH}}/ \n"),
        (C, "{{CURRENT_PATH}}/workflow.xml", "{{PROJECT_DIR}}/${job}"),
        (C, "current(-2)", "offset(-2, 'DAY')"),
        (W, "  <end", '<join name="unreachable" to="nowhere"/><end'),
        (W, "<workflow-app", "\ufeff<?xml version='1.0' encoding='ISO-8859-1'?><!-- <é> -->\r\n<workflow-app"),
        (D, "<datasets>", "<datasets><include>{{PROJECT_DIR}}/datasets/raw.xml</include>"),
    ],
)
def test_what_oozie_takes_or_may_take_passes(tree, file, old, new):
    assert oozie.check(tree(changed(file, old, new))) == []


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        (W, "${input}", "${inptu}", "did you mean 'input'?"),
        (W, "load.sh#", "lode.sh#", "no file 'jobs/load/lode.sh'"),
        (C, "Europe/Berlin", "PST", "ambiguous"),
        (C, "{{CURRENT_PATH}}", "jobs/load", "does not look for"),
    ],
)
def test_what_depends_on_the_server_is_a_warning(tree, file, old, new, words):
    [found] = oozie.check(tree(changed(file, old, new)))
    assert found.severity == "warning"
    assert words in str(found)


def test_the_column_counts_characters(tree):
    [found] = oozie.check(tree(changed(W, '<ok to="end"/>', '<!-- größer --><ok to="ned"/>')))
    assert (found.line, found.column) == (9, 28)


def test_other_xml_is_left_alone(tree):
    others = {
        "pom.xml": "<project><broken></project>",
        "data/rows.xml": b"<rows>\xff{{not a tag",
        "data/sets.xml": "<datasets><dataset id='1'/></datasets>",
        "empty.xml": "",
    }
    assert oozie.check(tree(others)) == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><workflow-app>&b;</workflow-app>', "entities cannot"),
        ("<workflow-app>" + "<a>" * 5000, "nested more than 100 deep"),
        ("", "no element found"),
        (WORKFLOW.encode("utf-16"), "save the file as UTF-8"),
    ],
    ids=["entities", "depth", "empty", "utf-16"],
)
def test_unreadable_xml(tree, text, words):
    [found] = oozie.check(tree({W: text}))
    assert words in str(found)


def test_a_dataset_in_two_included_files(tree):
    include = "<include>{{PROJECT_DIR}}/copy.xml</include>"
    [found] = oozie.check(tree({"copy.xml": DATASETS, **changed(C, "<datasets>", f"<datasets>{include}")}))
    assert found.message == "the dataset 'raw' is already defined at copy.xml:2:3"


def workflow(nodes):
    """From `a>ok,error` for an action, `f<a,b` for a fork, `j=next` for a join and `d?a,b` for a decision."""
    forms = {
        ">": '<action name="{0}"><fs/><ok to="{1}"/><error to="{2}"/></action>',
        "<": '<fork name="{0}"><path start="{1}"/><path start="{2}"/></fork>',
        "=": '<join name="{0}" to="{1}"/>',
        "?": '<decision name="{0}"><switch><case to="{1}">x</case><default to="{2}"/></switch></decision>',
    }
    parts = [
        form.format(*node.replace(sign, ",").split(","), "fail")
        for node in nodes.split()
        for sign, form in forms.items()
        if sign in node
    ]
    head = '<workflow-app xmlns="uri:oozie:workflow:1.0" name="w"><start to="s"/>'
    return f'{head}{"".join(parts)}<kill name="fail"><message/></kill><end name="end"/></workflow-app>'


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("s<a,b a>j b>j j=end", None),
        ("s<a,f a>j f<b,c b>k c>k k=j j=end", None),
        ("s<a,b a>j,mail b>j,mail mail>fail j=end", None),
        ("s?a,d d?a,end a>end", None),
        ("s>a a>end,s", "the workflow has a cycle: s -> a -> s"),
        ("s<a,b a>fail b>fail", "the paths of the fork 's' reach no join"),
        ("s<a,b a>j b>k j=end k=end", "the paths of the fork 's' reach several joins: j, k"),
        ("s>j j=end", "the join 'j' is reached outside any fork"),
        ("s<a,f a>j f<b,c b>j c>j j=end", "the join 'j' closes two forks, 's' and 'f'"),
        ("s<a,b a>j,end b>j j=end", "'end' ends the workflow from inside the fork 's'"),
        ("s<a,a a>j j=end", "the fork 's' starts 'a' twice"),
        ("s<a,b a>c b>c c>j j=end", "'c' could run twice: parallel paths lead to it"),
        (f"s>{'x' * 129} {'x' * 129}>end", "a node's name can have 128 characters"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_graph(tree, nodes, message):
    assert [found.message for found in oozie.check(tree({W: workflow(nodes)}))] == ([message] if message else [])


def test_a_job_may_turn_the_fork_rules_off(tree):
    files = {W: workflow("s<a,b a>end b>end"), "job.properties": "oozie.wf.validate.ForkJoin = false"}
    assert [found.severity for found in oozie.check(tree(files))] == ["warning"]


def test_a_long_chain_of_decisions(tree):
    nodes = " ".join(f"d{n}?a{n},d{n + 1} a{n}>d{n + 1}" for n in range(1500))
    [found] = oozie.check(tree({W: workflow(f"s>d0 {nodes} d1500>end")}))
    assert (found.severity, "100,000 bytes" in found.message) == ("warning", True)


def test_coordinators_are_listed_with_their_datasets(tree):
    [found] = oozie.coordinators(tree({}))
    assert (found.name, found.file, found.workflow, found.frequency) == ("load", C, W, DAILY)
    assert [(one.name, one.uri, one.origin.file) for one in found.inputs + found.outputs] == [
        ("raw", "/raw/${YEAR}", D),
        ("clean", "/clean/${YEAR}", C),
    ]
