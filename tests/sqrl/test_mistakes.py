import pytest

FIRST = "T := SELECT * FROM (VALUES (1, 'a', TIMESTAMP '2024-01-01 00:00:00')) AS v(id, name, t);\n"

# `§` marks the place that the message has to point at.
MISTAKES = {
    "U := SELECT §nmae FROM T;": "unknown column 'nmae'",
    "U := SELECT §ID FROM T;": "unknown column 'ID'",
    "U := SELECT * FROM §t;": "unknown table 't'",
    "U := SELECT §id FROM T a, T b;": "the column 'id' is ambiguous",
    "U := SELECT §name FROM T GROUP BY id;": "the column 'name' is not grouped",
    "F(x INT) := SELECT §name FROM T GROUP BY id;": "the column 'name' is not grouped",
    "U := SELECT id FROM T GROUP BY §1;": "Flink does not group by position",
    "U := SELECT id FROM T WHERE §SUM(id) > 1;": "SUM cannot be used in WHERE",
    "U := SELECT id §+ name FROM T;": "the operator + does not take (INT, STRING)",
    "U := SELECT id FROM T WHERE id §= name;": "INT and STRING have no common type",
    "U := SELECT §UPPER(id) FROM T;": "UPPER does not take (INT)",
    "U := SELECT §nvl2(id, 1, 2) FROM T;": "the function NVL2 is unknown or not supported",
    "U := SELECT §hypot(1, 2);": "the function hypot is not imported",
    "U := SELECT §CAST(t AS BIGINT) FROM T;": "a cast from TIMESTAMP(0) to BIGINT is not supported",
    "U := SELECT §DATE_FORMAT(t, 'yyyy-ii') FROM T;": "'ii'",
    "U := §SELECT NULL AS x;": "the column 'x' has the type NULL",
    "U := SELECT * FROM T §MATCH_RECOGNIZE (PATTERN (A));": "MATCH_RECOGNIZE is not supported",
    "U := SELECT * FROM T a JOIN §T FOR SYSTEM_TIME AS OF a.t b ON a.id = b.id;": "'T' has no versions",
    "U := SELECT * FROM TUMBLE(TABLE T, DESCRIPTOR(§id), INTERVAL '1' DAY);": "a window needs a timestamp",
    "U := SELECT * FROM §HOP(TABLE T, DESCRIPTOR(t), INTERVAL '2' DAY, INTERVAL '3' DAY);": "must be a multiple",
    'U := SELECT §"id" FROM T;': "syntax error at '\"id\"'",
    "U := SELECT §'open FROM T;": "this quote or comment never ends",
    "U := SELECT * FROM T §V := SELECT 1;": "syntax error at 'V'",
    "§T := SELECT 1;": "'T' is already defined at main.sqrl:1:1",
    "F(x INT) := SELECT * FROM T WHERE id = §:y;": "unknown argument 'y'",
    "U := SELECT * FROM T WHERE id = §this.id;": "'this' can be used only in a relationship",
    "T.r := SELECT * FROM T WHERE id = §this.di;": "unknown column 'di' in 'T'",
    "U := SELECT 1; §T.more := id + 1;": "a column cannot be added to 'T' here",
    "/*+§no_qeury */ U := SELECT 1;": "unknown hint 'no_qeury'",
    "/*+§query_by_all(nope) */ U := SELECT 1 AS a;": "names an unknown column 'nope'",
    "/*+no_query, §query_by_any(a) */ U := SELECT 1 AS a;": "exclude each other",
    "§DROP TABLE T;": "a statement cannot start with 'DROP'",
    "CREATE FUNCTION §f AS 'a.B';": "found no Python for 'a.B', and Java cannot run here",
    "IMPORT §nowhere.Orders; U := SELECT * FROM Orders;": "cannot find 'nowhere.Orders'",
    "IMPORT §stdlib.maths.*;": "unknown library 'maths'",
    "IMPORT stdlib.openai.*; U := SELECT §vector_embed(name, 'm') AS v FROM T;": "calls a remote model",
    "CREATE TABLE U (a §INTT);": "the type INTT is not supported",
    "CREATE TABLE U (a INT, PRIMARY KEY (§b) NOT ENFORCED);": "unknown column 'b'",
    "CREATE TABLE U (a INT) WITH ('connector' = §'hbase'); V := SELECT * FROM U;": "'hbase' is not supported",
    "CREATE TABLE U (a INT) WITH ('connector' = 'filesystem', 'pth' = §'x');": "the option 'pth'",
    "CREATE TABLE U (a INT) WITH ('connector' = 'filesystem', 'path' = 'x', 'format' = §'orc');": "the format 'orc'",
    "CREATE TABLE U (a INT); EXPORT T TO §U;": "gets its rows from the API",
    "CREATE TABLE U (a INT) WITH ('connector' = 'print'); EXPORT T TO §U;": "has 3 column(s), and the sink takes 1",
    "CREATE TABLE U (a INT) WITH ('connector' = 'print'); INSERT INTO §U SELECT 1.5;": "would lose its fraction",
    f"§U := SELECT {'(' * 5000}1{')' * 5000};": "nested too deeply",
}


@pytest.mark.parametrize(("line", "message"), MISTAKES.items(), ids=[line[:50] for line in MISTAKES])
def test_a_mistake_is_reported_at_its_place(scripts, line, message):
    [found] = scripts.mistakes(FIRST + line.replace("§", ""))
    assert found.startswith(f"main.sqrl:2:{line.index('§') + 1}: ")
    assert message in found


def test_every_statement_is_checked_and_no_mistake_is_reported_twice(scripts):
    found = scripts.mistakes(
        FIRST + "A := SELECT x FROM T;\nB := SELECT * FROM A;\nC := SELECT;\nD := SELECT * FROM C;"
    )
    assert [line.split(":")[1] for line in found] == ["2", "4"]


def test_an_empty_script(scripts):
    assert scripts.mistakes("-- nothing\n") == ["main.sqrl:1:1: the script main.sqrl is empty"]


def test_a_remote_function_that_nothing_needs_is_no_mistake(scripts):
    assert not scripts.mistakes(FIRST + "IMPORT stdlib.openai.*; /*+no_query */ U := SELECT vector_embed('a', 'm') v;")


def test_a_missing_value_in_a_required_column_fails_the_run(scripts):
    scripts.records("rows.jsonl", {"id": 1}, {"id": None})
    scripts.write("CREATE TABLE Rows (id INT NOT NULL) LIKE `rows.jsonl`;")
    assert (
        "main.sqrl:1:14: error: a row of 'Rows' has no value for 'id', which cannot be null" in scripts.lake.failure()
    )
