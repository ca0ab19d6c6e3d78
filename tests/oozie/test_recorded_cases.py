"""Our rules, held against Apache Oozie's own schemas and its verdicts on its own applications."""

import csv
import random
import re
from collections import Counter
from copy import deepcopy
from pathlib import Path

import pytest
from lxml import etree

from millpond import oozie
from millpond.diagnostics import Source
from millpond.oozie import schemas
from millpond.oozie.elements import parse
from millpond.oozie.structure import check_structure
from millpond.render import render

CASES = Path(__file__).parents[3] / "shared" / "cases" / "oozie"
XS = "{http://www.w3.org/2001/XMLSchema}"
NAMESPACES = [namespace for family in schemas.VERSIONS for namespace in schemas.namespaces(family)]
SAMPLES = {"boolean": "true", "short": "3", "unsignedInt": "7"}

pytestmark = pytest.mark.skipif(not CASES.is_dir(), reason="Apache Oozie's files are not in ../shared/cases/oozie")


def test_every_verdict():
    with (CASES / "INDEX.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    found = oozie.check(render(CASES, None))
    invalid = {row["path"] for row in rows if row["verdict"] == "invalid"}
    assert len(invalid) > 15
    assert {problem.file for problem in found if problem.severity == "error"} == invalid
    for row in rows:
        if line := re.match(r"E0701 line (\d+)", row["why"]):
            # Java reports the place where it noticed; a missing child is reported here at its parent.
            assert any(problem.file == row["path"] and 0 <= int(line[1]) - problem.line <= 1 for problem in found)


def xsd_files():
    files = (file for file in (CASES / "xsd").glob("*.xsd") if not file.name.startswith(("gms", "oozie-common")))
    return {etree.parse(file).getroot().get("targetNamespace"): file for file in files}


def test_every_schema_has_rules():
    assert sorted(xsd_files()) == sorted(NAMESPACES)


class Generator:
    """Writes random documents from a schema."""

    def __init__(self, file, namespace, chance):
        self.namespace, self.chance = namespace, chance
        roots = [etree.parse(CASES / "xsd" / "oozie-common-1.0.xsd").getroot(), etree.parse(file).getroot()]
        self.types = {node.get("name"): node for root in roots for node in root.findall(f"{XS}complexType")}

    def element(self, declaration, depth=0):
        element = etree.Element(f"{{{self.namespace}}}{declaration.get('name')}")
        kind = declaration.get("type", "").split(":")[-1]
        definition = self.types.get(kind, declaration.find(f"{XS}complexType"))
        if definition is None:
            element.text = SAMPLES.get(kind, "x")
        else:
            self.fill(element, definition, depth)
        return element

    def fill(self, element, particle, depth):
        parts = [part for part in particle if isinstance(part.tag, str) and part.tag != f"{XS}any"]
        for part in [self.chance.choice(parts)] if particle.tag == f"{XS}choice" else parts:
            if part.tag == f"{XS}attribute":
                if part.get("use") == "required" or self.chance.random() < 0.5:
                    element.set(part.get("name"), SAMPLES.get(part.get("type").split(":")[-1], "x"))
                continue
            least = int(part.get("minOccurs", 1))
            most = least + 2 if part.get("maxOccurs") == "unbounded" else 1
            for _ in range(least if depth > 4 else self.chance.randint(least, most)):
                if part.tag == f"{XS}element":
                    element.append(self.element(part, depth + 1))
                else:
                    self.fill(element, part, depth)


def damage(root, chance):
    element = chance.choice(list(root.iter()))
    parent, way = element.getparent(), chance.randrange(7)
    if way == 0 and element.attrib:
        del element.attrib[chance.choice(element.keys())]
    elif way == 1:
        element.set(chance.choice([*element.keys(), "name"]), chance.choice(["9 x", "_x"]))
    elif way == 2:
        element.text = "words"
    elif way == 3 and parent is not None:
        parent.remove(element)
    elif way == 4 and parent is not None:
        element.addnext(deepcopy(element))
    elif way == 5 and parent is not None:
        parent.insert(chance.randrange(len(parent)), element)
    else:
        element.append(deepcopy(chance.choice(list(root.iter()))))


@pytest.mark.parametrize("namespace", NAMESPACES)
@pytest.mark.slow
def test_rules_agree_with_the_schema(namespace):
    """On documents of this version, of its neighbours, and damaged ones."""
    files, chance, family = xsd_files(), random.Random(namespace), namespace.split(":")[2]
    schema = etree.XMLSchema(etree.parse(files[namespace]))
    generators = {other: Generator(files[other], namespace, chance) for other in schemas.namespaces(family)}
    tops = {other: etree.parse(files[other]).find(f"{XS}element") for other in generators}
    verdicts = Counter()
    for round_ in range(300):
        version = chance.choice(list(generators)) if round_ % 3 == 0 else namespace
        root = generators[version].element(tops[version])
        if round_ % 3 == 1:
            damage(root, chance)
        text = etree.tostring(root, encoding="unicode")
        found = list(check_structure(parse(Source("a.xml", text))))
        assert schema.validate(root) == (not found), (text, list(map(str, found)), schema.error_log)
        verdicts[not found] += 1
    assert min(verdicts[True], verdicts[False]) > 30
