"""The core cases of the Mustache specification."""

import json
from pathlib import Path

import pytest

from millpond.diagnostics import ProjectError

SPEC = Path(__file__).parents[3] / "shared" / "cases" / "mustache"
if not SPEC.is_dir():
    pytest.skip("the Mustache specification is not beside the repository", allow_module_level=True)

CASES = {
    f"{file.stem}: {case['name']}": case
    for file in sorted(SPEC.glob("*.json"))
    for case in json.loads(file.read_bytes())["tests"]
}
MISSING_IS_AN_ERROR = {
    "interpolation: Basic Context Miss Interpolation",
    "interpolation: Triple Mustache Context Miss Interpolation",
    "interpolation: Ampersand Context Miss Interpolation",
    "interpolation: Dotted Names - Broken Chains",
    "interpolation: Dotted Names - Broken Chain Resolution",
    "interpolation: Dotted Names - Context Precedence",
    "interpolation: Dotted Names are never single keys",
    "partials: Failed Lookup",
}


@pytest.mark.parametrize("name", CASES)
def test_specification(project, tmp_path, name):
    case = CASES[name]
    template, data = case["template"], case["data"]
    if not isinstance(data, dict):  # Variables always have names.
        template, data = "{{#data}}" + template + "{{/data}}", {"data": [data]}
    partials = {f"{partial}.mustache": text for partial, text in case.get("partials", {}).items()}
    tree = project({".conf": json.dumps(data), "case.xml": template, **partials})
    if name in MISSING_IS_AN_ERROR:
        with pytest.raises(ProjectError, match=r"there is no (variable|partial)"):
            tree.write(tmp_path / "out")
    else:
        tree.write(tmp_path / "out")
        assert (tmp_path / "out/case.xml").read_bytes().decode() == case["expected"]
