import json

import pytest

from millpond import hocon
from millpond.diagnostics import ProjectError, Source

ENV = {"HOST": "db", "EMPTY": "", "PORT": "5432", "DB_PASSWORD": "hunter2"}


def load(*texts, name="a.conf"):
    return hocon.resolve([hocon.parse(Source(name, text)) for text in texts], env=ENV)


def mistakes(*texts):
    with pytest.raises(ProjectError) as caught:
        load(*texts)
    return caught.value.diagnostics


VALUES = {
    "x = 10s, y = 5 minutes  ": {"x": "10s", "y": "5 minutes"},
    "x: [1, -2.5, 1e+2, true, null, True,]": {"x": [1, -2.5, 100.0, True, None, "True"]},
    "x = 1e999, y = 99999999999999999999, z = ١٢": {"x": "1e999", "y": 99999999999999999999, "z": "١٢"},
    'x = "\\u00e9\\ud83d\\ude00\\n\\\\u"': {"x": "é😀\n\\u"},
    'x = """a\\n"b""""': {"x": 'a\\n"b"'},
    'a.b c."d.e" = 1 // note': {"a": {"b c": {"d.e": 1}}},
    "\ufeff{ x\u00a0=\u20031 }": {"x": 1},
    "include = 1, include.x = 2": {"include": {"x": 2}},
    "v = 1.10, x = v${v}": {"v": 1.1, "x": "v1.10"},
    "x {a=1}, x {b=2}, y {a=1}, y = null, y {b=2}": {"x": {"a": 1, "b": 2}, "y": {"b": 2}},
    "x = ${t} {b.d=2}, t {a=1, b.c=1}": {"x": {"a": 1, "b": {"c": 1, "d": 2}}, "t": {"a": 1, "b": {"c": 1}}},
    "t.l=[1], x=${t}, x.l+=2, y=${t} {l+=3}": {"t": {"l": [1]}, "x": {"l": [1, 2]}, "y": {"l": [1, 3]}},
    "t.a = 1, x = ${t} {b = ${x.a}}": {"t": {"a": 1}, "x": {"a": 1, "b": 1}},
    "o.l = [1], o.l = ${o.l} [2], o = ${o} {l += 3}": {"o": {"l": [1, 2, 3]}},
    "t.l = [1], t.l = ${t.l} [2], x = ${t} {}": {"t": {"l": [1, 2]}, "x": {"l": [1, 2]}},
    "o {i {c=1}}, o = ${o.i}, o {i=2}": {"o": {"i": 2, "c": 1}},
    "x = b, x = a${x}c, x = ${x}${x}": {"x": "abcabc"},
    "x = [{l = [1], l += 2}]": {"x": [{"l": [1, 2]}]},
    "x = ${gone}, x = 1, y = [${gone}], y {a=1}": {"x": 1, "y": {"a": 1}},
    "x = 1, x = ${?gone}, y = ${?gone}, z = [${?gone}]": {"x": 1, "z": []},
    "x = ${HOST}-${PORT}, y = 1, y = ${?EMPTY}": {"x": "db-5432", "y": ""},
    "HOST = ${HOST}-1, PORT += 1": {"HOST": "db-1", "PORT": [1]},
    "HOST = null, x = ${HOST}": {"HOST": None, "x": None},
    "n.1 = b, n.0 = a, x = ${n} [c]": {"n": {"1": "b", "0": "a"}, "x": ["a", "b", "c"]},
}


@pytest.mark.parametrize(("text", "expected"), VALUES.items())
def test_value(text, expected):
    assert json.dumps(hocon.to_python(load(text))) == json.dumps(expected)


MISTAKES = {  # text -> place, then words of the message or hint
    "a = 1\nurl = http://x": ("2:11", "double quotes"),
    "path = ~{id}": ("1:9", "double quotes"),
    "path = {{dir}}": ("1:9", "'.conf' variables file"),
    'a = "C:\\data"': ("1:8", "backslash"),
    'a = "\\ud83d"': ("1:5", "not a whole character"),
    'a = "open\nb = 1': ("1:5", "not closed on its line"),
    'a = """open\nb = 1': ("1:5", "never closed"),
    "a {\n b {\n }\n": ("1:3", "'{' is never closed"),
    "a = [1\n}": ("2:1", "']' to close line 1"),
    "a = 1\n}\nb = 2": ("2:1", "closes nothing"),
    "a = [1,,2]": ("1:8", "expected a value"),
    "a..b = 1": ("1:3", "a dot in a path"),
    "/* no */": ("1:2", "comments start with"),
    "a =\n": ("1:4", "expected a value"),
    "[1]": ("1:1", "not a list"),
    "a = ${X:-1}": ("1:8", "for a default"),
    "env.path = 1\na = ${env.pth}": ("2:5", "did you mean 'path'?"),
    "a = ${HOTS}": ("1:5", "did you mean 'HOST'?"),
    "a = 1\nb = ${a.c}": ("2:5", "'a' is a single value"),
    "a = ${b}\nb = ${a}": ("2:5", "depends on itself"),
    "a { b = ${a} }": ("1:5", "inside itself"),
    "a = 1\na += 2": ("2:1", "cannot join a single value with a list"),
    "a = {x=1} text": ("1:1", "cannot join an object with a single value"),
    "a = [1] text": ("1:1", "cannot join a list with a single value"),
}


@pytest.mark.parametrize(("text", "expected"), MISTAKES.items())
def test_mistake(text, expected):
    [found] = mistakes(text)
    assert f"{found.line}:{found.column}" == expected[0]
    assert expected[1] in f"{found.message} {found.hint}"


def test_every_unresolved_substitution_is_reported_once():
    found = mistakes("a = ${one} { x = ${two} }\nb = ${a.inherited}\nc = ${three}${four}\nd = ${c.x}")
    assert [each.message for each in found] == [f"${{{n}}} is not defined" for n in ("one", "two", "three", "four")]


def test_documents_merge_before_they_resolve():
    merged = load("a = ${t} {y=2}, l = [1], t.x = 1", "a.y = 3, l += 2, t.x = 9")
    assert hocon.to_python(merged) == {"a": {"x": 9, "y": 3}, "l": [1, 2], "t": {"x": 9}}


def test_document_can_be_resolved_again():
    document = hocon.parse(Source("a.conf", "l += ${X}"))
    assert [hocon.to_python(hocon.resolve([document], env={"X": x})) for x in "12"] == [{"l": ["1"]}, {"l": ["2"]}]


def test_keys_are_those_written_in_the_file():
    document = hocon.parse(Source("a.conf", "s.a.x = 1\ns = ${t} {\n b {} }\ns { a.y = 2 }"))
    assert {key: origin.line for key, origin in document.keys("s").items()} == {"a": 1, "b": 3}
    assert document.keys("other") == {}


def test_origins_of_inherited_and_overridden_keys():
    value = load("t {\n a = 1\n b = 1 }\nx = ${t} {\n b = 2 }").fields["x"]
    assert {key: str(origin) for key, origin in value.key_origins.items()} == {"a": "a.conf:2:2", "b": "a.conf:5:2"}
    assert (value.origin.line, str(value.fields["b"].origin)) == (4, "a.conf:5:6")


def test_each_character_is_located():
    text = 'x = "a\\n\\u00e9\\ud83d\\ude00B" C${t}"""\n D"""\nt = "\\tE"\nx = ${x}F'
    located = load(text).fields["x"].located()
    for letter in "aBCDEF":
        assert located.locate(located.value.index(letter)).offset == text.index(letter)
    assert located.locate(len(located.value)).offset == len(text)


def test_values_know_whether_they_came_from_the_environment():
    fields = load('a = ${HOST}, b = "x"${a}, c = x${?gone}').fields
    assert [value.from_environment for value in fields.values()] == [True, True, False]


def test_properties():
    text = "# note\n! note\na.b = 1\na = hidden\nc:x\\\n   Y \\u00e9\nd\\ e f=g\nempty\n"
    result = load(text, name="a.properties")
    assert hocon.to_python(result) == {"a": {"b": "1"}, "c": "xY é", "d e": "f=g", "empty": ""}
    assert str(result.fields["c"].located().locate(1)) == "a.properties:6:4"


OVERRIDES = {
    "a=http://h:80/x?q=1#f": "http://h:80/x?q=1#f",
    "a=C:\\data\\new": "C:\\data\\new",
    "a=x//y": "x//y",
    "a=./~{id}": "./~{id}",
    "a=two words": "two words",
    "a=": "",
    "a = 12": 12,
    "a=false": False,
    "a=null": None,
    'a="12"': "12",
    "a=[1, b]": [1, "b"],
    "a={b: 1}": {"b": 1},
    "a=${HOST}/x": "db/x",
    "a+=s3://x": [0, "s3://x"],
}


@pytest.mark.parametrize(("assignment", "expected"), OVERRIDES.items())
def test_override(assignment, expected):
    documents = [hocon.parse(Source("a.conf", "a = [0]")), hocon.parse_override(assignment)]
    assert hocon.to_python(hocon.resolve(documents, env=ENV)) == {"a": expected}


@pytest.mark.parametrize("assignment", ["a", "=1", "a=[1", 'a="x" # y'])
def test_bad_override(assignment):
    with pytest.raises(ProjectError, match="-o:1:"):
        hocon.parse_override(assignment)


def test_credentials_are_masked_wherever_they_go():
    text = """
        db { password = 1234, token = "###ENV#TOKEN###", port = 1, secret = null, url = "pg://u:pw@h/d" }
        copy = "x="${db.password}
        variable = "y="${DB_PASSWORD}
        kafka.sasl.jaas.config = abc
    """
    assert json.loads(hocon.to_masked_json(load(text))) == {
        "db": {"password": "***", "token": "###ENV#TOKEN###", "port": 1, "secret": None, "url": "pg://u:***@h/d"},
        "copy": "x=***",
        "variable": "y=***",
        "kafka": {"sasl": {"jaas": {"config": "***"}}},
    }


def lines(count, pattern):
    return "\n".join(pattern.replace("N", str(n + 1)).replace("P", str(n)) for n in range(count)) + "\n"


TOO_MUCH = {
    "strings": ("a0 = x\n" + lines(60, "aN = ${aP}${aP}"), "expand to more"),
    "lists": ("a0 = [1]\n" + lines(60, "aN = ${aP} ${aP}"), "expand to more"),
    "nested lists": ("a0 = 1\n" + lines(60, "aN = [${aP}, ${aP}]"), "expand to more"),
    "objects": ("a0 = 1\n" + lines(60, "aN { x = ${aP}, y = ${aP} }"), "expand to more"),
    "own value": ("a = x\n" + lines(60, "a = ${a}${a}"), "expand to more"),
    "brackets": ("a = " + "[" * 100_000, "nested more than 100"),
    "braces": ("a {" * 100_000, "nested more than 100"),
    "dots": ("a." * 5000 + "a = 1", "nested more than 100"),
    "nesting by substitution": ("a0 = 1\n" + lines(500, "aN.x = ${aP}"), "nested more than 100"),
    "chain": (lines(500, "aP = ${aN}"), "more than 100 substitutions"),
}


@pytest.mark.parametrize(("text", "message"), TOO_MUCH.values(), ids=list(TOO_MUCH))
def test_limit(text, message):
    assert message in mistakes(text)[0].message


def test_everything_below_the_limits_loads():
    assert "a" in hocon.to_masked_json(load("a {" * 99 + "a = 1" + "}" * 99))
    assert load(lines(100, "aP = ${aN}") + "a100 = 1").fields["a0"].value == 1
    assert load("a0 = 1\n" + lines(3000, "aN = ${aP}")).fields["a3000"].value == 1


@pytest.mark.parametrize("line", ["x { kN = 1 }", "x += N", "x = [N] ${?x}", "x = ${?x} { kN = 1 }"])
def test_long_runs_of_one_key(line):
    assert len(hocon.to_python(load(lines(5000, line)))["x"]) == 5000
