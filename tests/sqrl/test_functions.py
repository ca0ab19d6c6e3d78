"""Each case is an expression, its value, and its type. The values follow Flink's manual."""

from datetime import UTC, date, datetime
from decimal import Decimal as D
from math import inf, nextafter, ulp
from statistics import NormalDist

import pytest
from pytest import approx

NOON = "TIMESTAMP '2024-01-31 12:30:45.678'"
DOCUMENT = """'{"a": {"b": [1, "2"]}, "s": "{x}"}'"""

CASES = {
    "arithmetic": [
        ("7 / 2", 3, "INT"),
        ("-7 / 2", -3, "INT"),
        ("-7 % 3", -1, "INT"),
        ("7 / 2.0", D("3.5"), "DECIMAL(17, 6)"),
        ("1.50 * 2", D("3.00"), "DECIMAL(14, 2)"),
        ("1.5 + CAST(1 AS FLOAT)", 2.5, "DOUBLE"),
        ("1e0 / 0", inf, "DOUBLE"),
        ("2 + 3 * 4 - -1", 15, "INT"),
        ("2147483648 + 1", 2147483649, "BIGINT"),
        ("1 + NULL", None, "INT"),
        ("FLOOR(-1.5e0)", -2.0, "DOUBLE"),
        ("CEIL(1.2)", D(2), "DECIMAL(2, 0)"),
        ("ROUND(2.345, 2)", D("2.35"), "DECIMAL(4, 2)"),
        ("ROUND(1250, -2)", 1300, "INT"),
        ("TRUNCATE(-42.329, 2)", D("-42.32"), "DECIMAL(5, 2)"),
        ("LN(0)", -inf, "DOUBLE"),
        ("LOG(2, 8)", 3.0, "DOUBLE"),
        ("POWER(2, 10)", 1024.0, "DOUBLE"),
        ("SIGN(-3) * ABS(-2)", -2, "INT"),
    ],
    "logic": [
        ("GREATEST(1, CAST(NULL AS INT))", None, "INT"),
        ("LEAST(2, 1.5)", D("1.5"), "DECIMAL(11, 1)"),
        ("CASE 2 WHEN 1, 2 THEN 'low' ELSE 'high' END", "low", "STRING"),
        ("IF(1 > 2, 1, 2.5)", D("2.5"), "DECIMAL(11, 1)"),
        ("NULLIF(5, 5)", None, "INT"),
        ("COALESCE(NULL, 'x')", "x", "STRING"),
        ("NULL IS NOT DISTINCT FROM NULL", True, "BOOLEAN"),
        ("CAST(NULL AS BOOLEAN) IS NOT TRUE", True, "BOOLEAN"),
        ("12 BETWEEN SYMMETRIC 15 AND 12", True, "BOOLEAN"),
        ("NOT 4 NOT IN (1, 4) AND noop(1, 'a')", True, "BOOLEAN"),
        ("DATE '2024-01-02' > '2024-01-01'", True, "BOOLEAN"),
        (r"'a\b' LIKE 'a\_'", True, "BOOLEAN"),
        ("'ab' LIKE 'a!_' ESCAPE '!'", False, "BOOLEAN"),
        ("'ab.c' SIMILAR TO '(a|x)_.[a-c]%'", True, "BOOLEAN"),
    ],
    "casts": [
        ("CAST(TRUE AS STRING)", "TRUE", "STRING"),
        ("CAST(1e7 AS STRING)", "1.0E7", "STRING"),
        ("CAST(CAST(TIMESTAMP '2024-01-02 03:04:05' AS TIMESTAMP(3)) AS STRING)", "2024-01-02 03:04:05.000", "STRING"),
        (f"CAST({NOON} AS TIMESTAMP(0))", datetime(2024, 1, 31, 12, 30, 45), "TIMESTAMP(0)"),
        (f"CAST({NOON} AS TIME)", "12:30:45", "TIME"),
        ("CAST('abcdef' AS VARCHAR(3))", "abc", "STRING"),
        ("CAST('a' AS CHAR(3))", "a  ", "STRING"),
        ("CAST(1.9 AS INT)", 1, "INT"),
        ("CAST('1.9' AS INT)", 1, "INT"),
        ("TRY_CAST('x' AS INT)", None, "INT"),
        ("CAST(ROW(1, 'a') AS ROW<n BIGINT, s STRING>)", {"n": 1, "s": "a"}, "ROW<`n` BIGINT, `s` STRING>"),
        ("CAST(ARRAY[TRUE] AS ARRAY<STRING>)", ["TRUE"], "ARRAY<STRING>"),
    ],
    "text": [
        (r"'it''s \n' || 'x'", r"it's \nx", "STRING"),
        ("CONCAT('a', NULL)", None, "STRING"),
        ("CONCAT_WS('~', 'a', NULL, '', 'b')", "a~~b", "STRING"),
        ("SUBSTRING('abcdef' FROM 2 FOR 3)", "bcd", "STRING"),
        ("TRIM(LEADING 'x' FROM 'xxaxx')", "axx", "STRING"),
        ("POSITION('b' IN 'abc')", 2, "INT"),
        ("OVERLAY('xxxxxtest' PLACING 'yyyy' FROM 6 FOR 2)", "xxxxxyyyyst", "STRING"),
        ("INITCAP('mary-ann o''neil')", "Mary-Ann O'Neil", "STRING"),
        ("LPAD('hi', 4, '??')", "??hi", "STRING"),
        (r"REGEXP_EXTRACT('abc', '\d+')", None, "STRING"),
        ("REGEXP_EXTRACT('foothebar', 'foo(.*?)(bar)', 2)", "bar", "STRING"),
        ("REGEXP_REPLACE('ab', '(a)', '$1')", "$1b", "STRING"),
        ("SPLIT_INDEX('a.b', '.', 1)", "b", "STRING"),
        ("SPLIT_INDEX('a.b', '.', 2)", None, "STRING"),
        ("STR_TO_MAP('a=1,b=2')['b']", "2", "STRING"),
        ("FORMAT('%s: %.1f', 'a', 1.26)", "a: 1.3", "STRING"),
        ("FROM_BASE64(TO_BASE64('ü'))", "ü", "STRING"),
        ("CHAR_LENGTH(TO_BASE64(REPEAT('a', 90)))", 120, "INT"),
        ("ELT(3, 'a', 'b')", None, "STRING"),
        ("IS_DIGIT('')", False, "BOOLEAN"),
        ("text_search('red Apple', 'an apple', 'pie')", approx(0), "DOUBLE"),
        ("text_search('Apples', 'an apple', 'apple pie')", approx(0.2), "DOUBLE"),
    ],
    "times": [
        (f"{NOON} + INTERVAL '1' MONTH", datetime(2024, 2, 29, 12, 30, 45, 678000), "TIMESTAMP(3)"),
        (f"{NOON} - INTERVAL '1 02:30' DAY TO MINUTE", datetime(2024, 1, 30, 10, 0, 45, 678000), "TIMESTAMP(3)"),
        ("DATE '2024-01-31' + 2 * INTERVAL 1 DAY", date(2024, 2, 2), "DATE"),
        ("TIMESTAMPADD(WEEK, -1, DATE '2024-01-08')", date(2024, 1, 1), "DATE"),
        ("TIMESTAMPDIFF(DAY, DATE '2024-03-01', DATE '2024-02-01')", -29, "INT"),
        ("TIMESTAMPDIFF(MONTH, DATE '2024-01-31', DATE '2024-02-29')", 1, "INT"),
        ("TIMESTAMPDIFF(YEAR, DATE '2000-06-02', DATE '2024-06-01')", 23, "INT"),
        (f"FLOOR({NOON} TO HOUR)", datetime(2024, 1, 31, 12), "TIMESTAMP(3)"),
        (f"CEIL({NOON} TO MONTH)", datetime(2024, 2, 1), "TIMESTAMP(3)"),
        ("FLOOR(DATE '2024-01-31' TO WEEK)", date(2024, 1, 28), "DATE"),
        (f"EXTRACT(SECOND FROM {NOON})", 45, "BIGINT"),
        ("DAYOFWEEK(DATE '1994-09-27')", 3, "BIGINT"),
        ("HOUR(TIME '07:08:09')", 7, "BIGINT"),
        (f"DATE_FORMAT({NOON}, 'dd.MM.yyyy HH:mm')", "31.01.2024 12:30", "STRING"),
        ("TO_TIMESTAMP('nonsense')", None, "TIMESTAMP(3)"),
        ("TO_TIMESTAMP_LTZ(1500, 3)", datetime(1970, 1, 1, 0, 0, 1, 500000, UTC), "TIMESTAMP_LTZ(3)"),
        ("TO_TIMESTAMP_LTZ(1700000000000, 0)", None, "TIMESTAMP_LTZ(3)"),
        ("TO_DATE('02/01/2024', 'dd/MM/yyyy')", date(2024, 1, 2), "DATE"),
        ("UNIX_TIMESTAMP('never')", -(2**63), "BIGINT"),
        ("FROM_UNIXTIME(44)", "1970-01-01 00:00:44", "STRING"),
        ("CONVERT_TZ('1970-01-01 00:00:00', 'UTC', 'America/Los_Angeles')", "1969-12-31 16:00:00", "STRING"),
        ("CURRENT_DATE", date(2024, 6, 1), "DATE"),
    ],
    "collections": [
        ("ARRAY['a', 'b'][1]", "a", "STRING"),
        ("ARRAY['a', 'b'][3]", None, "STRING"),
        ("ARRAY_CONTAINS(ARRAY[1, NULL], 2)", False, "BOOLEAN"),
        ("ARRAY_CONTAINS(ARRAY[1, NULL], NULL)", True, "BOOLEAN"),
        ("ARRAY_SLICE(ARRAY[1, 2, 3, 4], -3, -2)", [2, 3], "ARRAY<INT>"),
        ("ARRAY_POSITION(ARRAY[5, 6], 7)", 0, "INT"),
        ("ARRAY_APPEND(ARRAY[1], 2.5e0)", [1.0, 2.5], "ARRAY<DOUBLE>"),
        ("MAP['a', 1]['b']", None, "INT"),
        ("MAP_UNION(MAP['a', 1, 'b', 1], MAP['a', 2])['a']", 2, "INT"),
        ("CARDINALITY(MAP['a', 1])", 1, "INT"),
    ],
    "documents": [
        (f"JSON_VALUE({DOCUMENT}, '$.a.b[1]')", "2", "STRING"),
        (f"JSON_VALUE({DOCUMENT}, 'lax $.a.b[0]' RETURNING INT)", 1, "INT"),
        (f"JSON_VALUE({DOCUMENT}, '$.a')", None, "STRING"),
        (f"JSON_VALUE({DOCUMENT}, '$.s')", "{x}", "STRING"),
        (f"JSON_QUERY({DOCUMENT}, '$.a.b')", '[1,"2"]', "STRING"),
        (f"JSON_EXISTS({DOCUMENT}, '$.c')", False, "BOOLEAN"),
        ("'{' IS JSON", False, "BOOLEAN"),
        ("'[1]' IS JSON ARRAY", True, "BOOLEAN"),
        ("JSON_OBJECT('k' VALUE JSON_ARRAY(1, NULL), KEY 'a' VALUE NULL)", '{"a":null,"k":[1]}', "STRING"),
        (f"jsonb_query(to_jsonb({DOCUMENT}), '$.a.b[1]')", '"2"', "STRING"),
        (f"jsonb_extract(to_jsonb({DOCUMENT}), '$.a.b[0]', 9)", 1, "INT"),
        ("jsonb_concat(jsonb_object('a', 1, 'b', '1'), jsonb_object('a', NULL))", '{"b":"1","a":null}', "JSONB"),
        ("to_jsonb('not json')", None, "JSONB"),
    ],
    "libraries": [
        ("cosine_distance(double_to_vector(ARRAY[1, 0]), double_to_vector(ARRAY[1, 1]))", approx(0.29289322), "DOUBLE"),
        ("euclidean_distance(double_to_vector(ARRAY[0, 0]), double_to_vector(ARRAY[3, 4]))", 5.0, "DOUBLE"),
        ("ulp(1000)", ulp(1000), "DOUBLE"),
        ("next_after(8, 0)", nextafter(8, 0), "DOUBLE"),
        ("normal_distribution(1, 2, -4)", approx(NormalDist(1, 2).cdf(-4)), "DOUBLE"),
        ("binomial_distribution(4, 0.5, 1)", approx(5 / 16), "DOUBLE"),
        ("poisson_distribution(2, 1)", approx(0.40600585), "DOUBLE"),
    ],
}


@pytest.mark.parametrize("cases", CASES.values(), ids=list(CASES))
def test_values_and_types(scripts, cases):
    columns = ",\n".join(f"{text} AS c{index}" for index, (text, _, _) in enumerate(cases))
    script = scripts.compiled(f"IMPORT stdlib.math.*;\n/*+test */ T := SELECT {columns};")
    [row] = scripts.rows("T")
    types = (str(column.type) for column in script.tests["T"].columns)
    assert list(zip((text for text, _, _ in cases), row, types, strict=True)) == cases


AGGREGATES = [
    ("AVG(n)", 3, "INT"),
    ("SUM(n)", 10, "INT"),
    ("AVG(d)", D("1.166667"), "DECIMAL(38, 6)"),
    ("SUM(d)", D("3.5"), "DECIMAL(38, 1)"),
    ("COUNT(DISTINCT s)", 2, "BIGINT"),
    ("COUNT(*) FILTER (WHERE n > 2)", 2, "BIGINT"),
    ("VAR_POP(n)", 4, "INT"),
    ("FIRST_VALUE(s)", "b", "STRING"),
    ("LAST_VALUE(n)", 3, "INT"),
    ("LISTAGG(s, '-')", "b-a-b", "STRING"),
    ("ARRAY_AGG(n)", [6, 1, 3, None], "ARRAY<INT>"),
    ("ARRAY_AGG(DISTINCT s IGNORE NULLS)", ["a", "b"], "ARRAY<STRING>"),
    ("COLLECT(s)['b']", 2, "INT"),
    ("JSON_ARRAYAGG(n)", "[6,1,3]", "STRING"),
    ("jsonb_object_agg(COALESCE(s, '-'), n)", '{"-":6,"a":3,"b":null}', "JSONB"),
]


def test_aggregates(scripts):
    columns = ", ".join(f"{text} AS c{index}" for index, (text, _, _) in enumerate(AGGREGATES))
    values = "(6, NULL, 1.5), (1, 'b', 1.0), (3, 'a', 1.0), (NULL, 'b', NULL)"
    script = scripts.compiled(f"/*+test */ T := SELECT {columns} FROM (VALUES {values}) AS v(n, s, d);")
    types = (str(column.type) for column in script.tests["T"].columns)
    assert list(zip((text for text, _, _ in AGGREGATES), scripts.rows("T")[0], types, strict=True)) == AGGREGATES


def test_an_argument_is_computed_once_however_often_its_rule_uses_it(scripts):
    nested = "s"
    for _ in range(12):
        nested = f"LPAD(SPLIT_INDEX({nested}, ',', 0), 3, 'x')"
    values = ", ".join(["('a,b')"] * 64)
    scripts.compiled(f"""/*+test */ T := SELECT DISTINCT {nested}, COALESCE(NULLIF(RAND_INTEGER(2), 0), 1)
        FROM (VALUES {values}) AS v(s);""")
    assert scripts.rows("T") == [("xxa", 1)]


def test_an_instant_moves_by_24_hours_across_a_change_of_the_clocks(scripts):
    scripts.package(engines={"flink": {"config": {"table.local-time-zone": "Europe/Zurich"}}})
    scripts.compiled("""/*+test */ T := SELECT CAST(t + INTERVAL '1' DAY AS STRING) AS later, HOUR(t) AS h
        FROM (SELECT TO_TIMESTAMP_LTZ('2024-03-30 11:00:00') AS t);""")
    assert scripts.rows("T") == [("2024-03-31 13:00:00.000", 12)]
