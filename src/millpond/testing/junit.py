"""A report as the JUnit XML that CI servers read."""

from __future__ import annotations

import re
from pathlib import Path
from xml.etree import ElementTree

from millpond.diagnostics import errors_in
from millpond.testing.cases import SuiteResult

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write_junit(report: SuiteResult, path: Path, name: str) -> None:
    seconds = sum(outcome.seconds for outcome in report.outcomes)
    counts = {"tests": str(len(report.outcomes)), "failures": str(len(report.failures)), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=name, time=f"{seconds:.3f}")
    for outcome in report.outcomes:
        place = {"file": outcome.origin.file, "line": str(outcome.origin.line)} if outcome.origin else {}
        case = ElementTree.SubElement(
            suite, "testcase", place, name=outcome.name, classname=name, time=f"{outcome.seconds:.3f}"
        )
        text = "\n".join(map(str, outcome.diagnostics))
        if errors := errors_in(outcome.diagnostics):
            ElementTree.SubElement(case, "failure", message=errors[0].message.partition("\n")[0]).text = text
        elif text:
            ElementTree.SubElement(case, "system-out").text = text
    ElementTree.indent(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    document = ElementTree.tostring(root, "unicode", xml_declaration=True)
    path.write_text(_NOT_IN_XML.sub("\ufffd", document) + "\n", encoding="utf-8")
