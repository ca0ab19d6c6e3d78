"""Scripts give the values and types that Flink 2.3 gave for the cases in flink_cases/."""

import re
from datetime import date, datetime
from decimal import Decimal

import flink_answers
import pytest
from flink_answers import FOLDER, QUERIES

from millpond import MillpondError
from millpond.flink.passages import NOT_IN_FLINK
from millpond.sql.flink.rules.registry import names_in
from millpond.sql.flink.types import INT

# docs/flink.md gives the reason for each of these.
DIFFERENT = {
    "ASCII(SUBSTRING(s, 3))",
    "REPLACE(s, p, '-')",
    "UNHEX(num)",
    "OVERLAY(s PLACING 'XY' FROM 2 FOR i)",
    "TO_TIMESTAMP_LTZ(d, 0)",
    "TO_TIMESTAMP_LTZ(x, 0)",
    "TIMESTAMPDIFF(MONTH, ts, ts2)",
    "TIMESTAMPDIFF(YEAR, ts, ts2)",
    "TIMESTAMPDIFF(MONTH, ts2, ts)",
    "HOUR(early)",
    "CAST(early AS DATE)",
    "JSON_VALUE(doc, '$.n')",
    "JSON_QUOTE(s)",
    """JSON_QUOTE(LEFT(s, 2) || '"/\\')""",
    "JSON_ARRAY(x, ts, lt NULL ON NULL)",
    "CUME_DIST() OVER (ORDER BY ok)",
    "LEAD(i, 2, 0) OVER (ORDER BY id)",
}
REFUSED = {
    "CAST(x AS INT)": "cannot cast '10000000000.0'",
    "CAST(b AS INT)": "cannot cast '1700000000123'",
    "JSON_VALUE(doc, 'lax $.q' DEFAULT 'none' ON EMPTY)": "this clause of JSON_VALUE is not supported",
}
WITHOUT_ONE_ANSWER = """now proctime current_timestamp current_row_timestamp localtimestamp current_date current_time
localtime uuid rand rand_integer noop"""
REPLACED_BY_SQRL = {"split"}
OTHER_SPELLINGS = {"negative", "pow"}


def our_answers(scripts, topic, cases):
    """By case, its type and its values."""
    columns = ", ".join(f"{case} AS c{index}" for index, case in enumerate(cases))
    query = QUERIES[topic].replace("$cases", columns)
    scripts.lake.write("sample.json", (FOLDER / "sample.json").read_text())
    scripts.run(f"{(FOLDER / 'sample.sql').read_text()};\n/*+test */ Result := {query};")
    rows = sorted(scripts.rows("Result"), key=lambda row: row[0])
    types = [column.type for column in scripts.script.tests["Result"].columns]
    return {case: (types[index], [row[index] for row in rows]) for index, case in enumerate(cases, 1)}


def plain_type(text):
    """Without nullability and the lengths of text."""
    text = re.sub(r"(VAR)?CHAR\(\d+\)", "STRING", text.replace(" NOT NULL", ""))
    return text.replace("TIME(0)", "TIME")


def is_same(ours, flinks, type_):
    if ours is None or flinks is None or type_.kind in ("BOOLEAN", "STRING"):
        return ours == flinks
    if type_.kind in ("MAP", "MULTISET"):
        entries = {str(key): value for key, value in ours}
        wanted = {str(key): value for key, value in flinks}
        values = (*type_.items, INT)[1]
        return entries.keys() == wanted.keys() and all(is_same(entries[key], wanted[key], values) for key in wanted)
    if type_.kind == "ARRAY":
        return len(ours) == len(flinks) and all(
            is_same(*pair, type_.items[0]) for pair in zip(ours, flinks, strict=True)
        )
    if type_.kind == "ROW":
        return all(map(is_same, ours.values(), flinks, (field.type for field in type_.fields)))
    if type_.kind in ("FLOAT", "DOUBLE"):
        return ours == pytest.approx(float(flinks), rel=1e-6 if type_.kind == "FLOAT" else 1e-12, nan_ok=True)
    read = {datetime: datetime.fromisoformat, date: date.fromisoformat, bytes: bytes.fromhex}.get(type(ours), Decimal)
    return ours == read(flinks)


def agrees(ours, flinks):
    type_, values = ours
    if str(type_) != plain_type(flinks["type"]):
        return False
    return all(is_same(*pair, type_) for pair in zip(values, flinks["values"], strict=True))


@pytest.mark.parametrize("topic", QUERIES)
@pytest.mark.slow
def test_values_and_types(scripts, topic):
    recorded = flink_answers.recorded()
    cases = [case for case in flink_answers.cases(topic) if case not in REFUSED]
    answers = our_answers(scripts, topic, cases)
    assert {case for case in cases if not agrees(answers[case], recorded[case])} == DIFFERENT.intersection(cases)


@pytest.mark.parametrize(("case", "message"), REFUSED.items())
def test_what_flink_answers_and_we_refuse(scripts, case, message):
    with pytest.raises(MillpondError, match=message):
        our_answers(scripts, "expressions", [case])


def test_every_function_of_flink_has_a_case():
    words = set(re.findall(r"\w+", " ".join(flink_answers.recorded()).lower()))
    exempt = {*NOT_IN_FLINK, *REPLACED_BY_SQRL, *OTHER_SPELLINGS, *WITHOUT_ONE_ANSWER.split()}
    assert set(names_in(None)) - words - exempt == set()
