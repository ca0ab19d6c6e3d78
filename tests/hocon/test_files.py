import pytest

from millpond import hocon
from millpond.diagnostics import ProjectError


@pytest.fixture
def parse(tmp_path):
    def parse(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return hocon.parse_file(tmp_path / next(iter(files)), name=next(iter(files)))

    return parse


def values(document):
    return hocon.to_python(hocon.resolve([document], env={}))


def test_includes_are_beside_the_file_and_file_starts_at_the_project(parse):
    files = {"c/a.conf": 'include "b.conf"\ninclude file("b.conf")', "c/b.conf": "x = 1", "b.conf": "y = 2"}
    fields = hocon.resolve([parse(files)]).fields
    assert [str(value.origin) for value in fields.values()] == ["c/b.conf:1:5", "b.conf:1:5"]


def test_include_without_extension_merges_all_formats(parse):
    files = {"a.conf": 'include "b"', "b.conf": "x=c", "b.json": '{"x":"j","y":"j"}', "b.properties": "y=p\nz=p:q"}
    assert values(parse(files)) == {"x": "c", "y": "j", "z": "p:q"}


def test_nested_include_looks_at_its_own_level_then_at_the_top(parse):
    files = {"a.conf": 'top=1, o { l=[1], include "b.conf" }, o.x=5', "b.conf": "x=1, y=${x}${top}, l+=2"}
    assert values(parse(files))["o"] == {"l": [1, 2], "x": 5, "y": "51"}


def test_missing_include_is_a_warning_unless_required(parse):
    assert "no file 'b.conf'" in parse({"a.conf": 'include "b.conf"'}).warnings[0].message
    with pytest.raises(ProjectError, match=r"a.conf:1:18: error: there is no file 'b.conf'"):
        parse({"a.conf": 'include required("b.conf")'})


@pytest.mark.parametrize("target", ['url("http://127.0.0.1/a")', '"https://127.0.0.1/a.conf"', '"//127.0.0.1/a"'])
def test_include_is_never_a_url(parse, target):
    with pytest.raises(ProjectError, match="cannot be a URL"):
        parse({"a.conf": f"include {target}"})


def test_syntax_errors_of_all_included_files_come_together(parse):
    with pytest.raises(ProjectError) as caught:
        parse({"a.conf": 'include "b"\ninclude "c"\n}', "b.conf": "x = [", "c.conf": "x = @"})
    assert [found.file for found in caught.value.diagnostics] == ["b.conf", "c.conf", "a.conf"]


def test_include_cycle(parse):
    with pytest.raises(ProjectError, match=r"a.conf -> b.conf -> a.conf"):
        parse({"a.conf": 'include "b"', "b.conf": 'include "./x/../a"'})


def test_includes_that_multiply_are_refused(parse):
    files = {f"{n}.conf": f'include "{n + 1}.conf"\n' * 2 + "#" * 20_000 for n in range(40)}
    with pytest.raises(ProjectError, match="includes repeat more than"):
        parse(files)


def test_windows_file(parse):
    assert values(parse({"a.conf": '\ufeffa = """x\r\ny"""\r\nb = é\r\n'})) == {"a": "x\r\ny", "b": "é"}


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1), ("utf-16-be", 2)])
def test_other_encodings_are_named(parse, encoding, line):
    with pytest.raises(ProjectError, match=rf"a.conf:{line}:\d+: error: a.conf is not UTF-8"):
        parse({"a.conf": "a = 1\nb = é".encode(encoding)})


def test_missing_file(tmp_path):
    with pytest.raises(ProjectError, match=r"there is no file 'a.conf'"):
        hocon.parse_file(tmp_path / "a.conf", name="a.conf")


def test_triple_quotes_keep_their_line_ends(tmp_path):
    (file := tmp_path / "a.conf").write_bytes(b'a = """x\r\ny""" # note\r\nb = z\r\nc = [1\r\n2]\r\n')
    assert hocon.to_python(hocon.resolve([hocon.parse_file(file)])) == {"a": "x\r\ny", "b": "z", "c": [1, 2]}


def test_system_properties_of_java(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    (file := tmp_path / "a.conf").write_text("a = ${user.home}${file.separator}x, os.name = own, b = ${os.name}")
    values = hocon.to_python(hocon.resolve([hocon.parse_file(file)]))
    assert (values["a"], values["b"]) == ("/home/ann/x", "own")
