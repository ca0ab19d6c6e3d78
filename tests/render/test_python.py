"""Python files as templates."""

import json
import runpy

import millpond
from millpond.render import render

HOSTILE = 'a\'b"c\\d\n{e}"""é'
JOB = """\
# {{text}}
plain, single, long = "{{text}}", 'it is {{text}}', '''#"{{text}}'''
formatted = f"{1}{{text}}"
literal, rate, items = {{text}}, {{rate}}, {{items}}
"""


def test_a_listed_file_gets_values_that_stay_values(tmp_path):
    (root := tmp_path / "project").mkdir()
    (root / ".conf").write_text(
        f'text: {json.dumps(HOSTILE)}, rate: 0.5, items: [1, true], python_templates: ["job.py"]'
    )
    (root / "job.py").write_text(JOB)
    render(root, None).write(tmp_path / "out")
    found = runpy.run_path(str(tmp_path / "out/job.py"))
    names = ("plain", "single", "long", "formatted", "literal", "rate", "items")
    expected = [HOSTILE, f"it is {HOSTILE}", f'#"{HOSTILE}', f"1{HOSTILE}", HOSTILE, 0.5, [1, True]]
    assert [found[name] for name in names] == expected


def test_the_tag_of_a_variable_is_reported_where_it_is_left(tmp_path):
    (tmp_path / ".conf").write_text('rate: 0.5, verbatim: ["meant.py"]')
    for name in ("job.py", "meant.py"):
        (tmp_path / name).write_text('own = f"{{other}}"\nrate = "{{rate}}"\n')
    [found] = millpond.load(tmp_path).check()
    assert (found.file, found.line, found.message) == ("job.py", 2, "{{rate}} stays as it is, as Python is no template")
