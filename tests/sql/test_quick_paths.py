"""A function with a quick path for usual rows gives the same answers with the path taken away, on random rows."""

from decimal import ROUND_HALF_UP, Context, Decimal
from random import Random

import pyarrow as pa
import pytest
from sql.answers import connect, run

from millpond.engines.arrow import spark_schema

ROWS = 600
JSON_VALUES = (
    *(
        '"x"',
        '"é\\n"',
        '"\\u0061"',
        '"2024-01-02"',
        '""',
        "1",
        "-0",
        "-5",
        "1.50",
        "1e2",
        "3000000000",
        "9" * 20,
        "nan",
    ),
    *("true", "null", "[]", "[1, 2]", '[1,"x"]', '["x", null]', "[1.5]", "[[1]]", '{"d": 1}', '{"d": "x"}', "[1,]"),
    '{"d": 1, "d": 2}',
)
URL_PARTS = (
    ("http://", "https://", "HTTP://", "mailto:", "//"),
    ("a.example.org", "h", "h:80", "u@h", "1.2.3.4", "a.1", "a_b.org", "a-.org", ""),
    ("", "/", "/p/q.html", "/a%20b", "/a&k=0", "/a b", "/%zz", "/é", "/a:b"),
    ("", "?", "?k=1", "?kk=1&k=2&k=3", "?k=", "?x=?k=4", "?k"),
    ("", "", "#", "#top", "#a?k=5", "#a#b"),
)


def answers(expression, **columns):
    table = pa.table({"n": range(ROWS), **columns})
    connection = connect()
    connection.register("t", table)
    return [
        row[0]
        for row in run(connection, f"select {expression} from t order by n", {"t": spark_schema(table.schema)})[1]
    ]


def decimals(random, precision, scale):
    units = (random.randrange(1, 10 ** random.randint(1, precision)) * random.choice((1, 1, -1)) for _ in range(ROWS))
    return pa.array([Decimal(f"{one}e-{scale}") for one in units], pa.decimal128(precision, scale))


@pytest.mark.parametrize(
    ("left", "right", "scale"),
    [((12, 2), (10, 2), 13), ((18, 2), (18, 2), 20), ((5, 1), (1, 0), 6), ((20, 4), (9, 6), 14)],
)
def test_decimal_division(left, right, scale):
    random = Random(1)
    a = decimals(random, *left)
    b = decimals(random, *right)
    exact = Context(prec=100, rounding=ROUND_HALF_UP)
    expected = [
        exact.quantize(exact.divide(x, y), Decimal(f"1e-{scale}")) for x, y in zip(a.tolist(), b.tolist(), strict=True)
    ]
    assert list(map(Decimal, answers("a / b", a=a, b=b))) == expected


@pytest.mark.parametrize("number", ["m", "double(m)", "m / 8D", "float(m)", "bigint(m)"])
@pytest.mark.parametrize("digits", [0, 2, 5])
def test_format_number(number, digits):
    m = decimals(Random(2), 17, 3)
    pairs = answers(f"array(format_number({number}, {digits}), format_number({number}, int(n * 0 + {digits})))", m=m)
    assert [quick for quick, _ in pairs] == [careful for _, careful in pairs]


@pytest.mark.parametrize("part", ["HOST", "PROTOCOL", "AUTHORITY", "PATH", "FILE", "QUERY", "REF", "QUERY', 'k"])
def test_parse_url(part):
    random = Random(3)
    urls = ["".join(random.choice(choices[: random.choice((2, 9))]) for choices in URL_PARTS) for _ in range(ROWS)]
    pairs = answers(f"array(try_parse_url(u, '{part}'), try_parse_url(u, '' || '{part}'))", u=urls)
    assert [quick for quick, _ in pairs] == [careful for _, careful in pairs]


def test_to_timestamp():
    random = Random(4)
    limits = (32, 13, 24, 60, 60)
    texts = [
        "{:02}.{:02}.2023 {:02}:{:02}:{:02}".format(*(random.randint(0, top) for top in limits)) for _ in range(ROWS)
    ]
    both = "array(try_to_timestamp(s, 'dd.MM.yyyy HH:mm:ss'), try_to_timestamp(s, 'dd.MM.yyyy HH:mm:ss[;]'))"
    pairs = answers(both, s=texts)
    assert [quick for quick, _ in pairs] == [careful for _, careful in pairs]


@pytest.mark.parametrize(
    "call",
    [
        "from_json({}, 'a int, b string')",
        "from_json({}, 'a double, b boolean, c date')",
        "from_json({}, 'a array<int>, b array<string>, c struct<d:bigint>')",
        "get_json_object({}, '$.a')",
        "get_json_object({}, '$.c.d')",
    ],
)
def test_json(call):
    random = Random(5)
    members = ([f'"{random.choice("abcz")}": {random.choice(JSON_VALUES)}' for _ in range(n % 4)] for n in range(ROWS))
    documents = ["{" + ", ".join(some) + "}" for some in members]
    # The escape in a further member sends every document the careful way.
    marked = ['{"y": "\\u0061"' + (", " if text != "{}" else "") + text[1:] for text in documents]
    assert answers(call.format("j"), j=documents) == answers(call.format("j"), j=marked)


def test_double_to_decimal():
    numbers = decimals(Random(6), 15, 3).tolist()
    expected = [number.quantize(Decimal("0.01"), ROUND_HALF_UP) for number in numbers]
    assert list(map(Decimal, answers("cast(d as decimal(18,2))", d=list(map(float, numbers))))) == expected
