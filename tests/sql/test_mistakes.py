"""What `analyze` reports, and where. In each query, ^ stands before the character that the message points at."""

import re

import duckdb
import pytest
from sql.answers import connect, run

from millpond.diagnostics import ProjectError, Source, Text
from millpond.sql import Session, analyze, parse_schema

TABLES = {
    "orders": parse_schema("id int, amount decimal(9,2), note string, address struct<city:string>, tags array<string>"),
    "crm.customers": parse_schema("id int, name string"),
    "later": None,
}

MISTAKES = {
    "select ^amuont from orders": "unknown column 'amuont'.*did you mean 'amount'",
    "select o.^nte from orders o": "unknown column 'nte' in 'o'.*did you mean 'note'",
    "select ^order.id from orders": "unknown table or column 'order'.*did you mean 'orders'",
    "select address.^cty from orders": "unknown field 'cty'.*did you mean 'city'",
    "select * from ^ordrs": "unknown table 'ordrs'.*did you mean 'orders'",
    "select ^id from orders, crm.customers": "ambiguous.*orders.id or customers.id",
    "select * from orders join crm.customers using (^name)": "unknown column 'name' on one side",
    "select ^uper(note) from orders": "unknown function 'uper'.*did you mean 'upper'",
    "select ^uper(anything) from later": "unknown function",
    "select o.^nope from later l join orders o on l.k = o.id": "unknown column 'nope'",
    "select 1, ^upper(tags) from orders": r"upper does not take \(array<string>\).*\(string\)",
    "select 1, ^tags + 1 from orders": "operator . does not take",
    "select 1 from orders where ^id = tags": "cannot compare int with array<string>",
    "select 1 from orders where ^id": "must be boolean",
    "select ^coalesce(id, tags) from orders": "no common type",
    "select ^cast(tags as int) from orders": "cannot cast array<string> to int",
    "select cast(id as ^integr) from orders": "unknown type 'integr'.*did you mean 'integer'",
    "select id, upper(^note) from orders group by id": "'note' is not grouped",
    "select ^id, count(*) from orders": "'id' is not grouped",
    "select id from orders where ^sum(id) > 1": "cannot be used in WHERE.*HAVING",
    "select id from orders order by ^2": "no column 2",
    "select ^rank() over (partition by id) from orders": "needs an ORDER BY",
    "select 1, 2 union select ^1": "has 1 column",
    "select ^date_format(current_date, 'YYYY')": "'YYYY'.*the year is yyyy",
    "select ^regexp_extract(note, '(a') from orders": "not a valid regular expression",
    "select ^from_json(note, 'a intt') from orders": "unknown type 'intt'",
    "select ^from_utc_timestamp(now(), 'Mars/Base')": "unknown time zone",
    "select id^, from orders": "nothing follows this comma",
    "select ^'abc from orders": "never ends",
    "select 1^; select 2": "only one query",
    "^drop table orders": "expected a query",
    "^copy orders to 'out.csv'": "expected a query",
    "select * from ^read_csv('orders.csv')": "not a table function",
    "select * from ^'orders.csv'": "unknown table",
    "select * from ^csv.`orders.csv`": "unknown table",
    "select ^getenv('HOME')": "unknown function",
    "select ^list_value(1)": "unknown function",
    "select ^sentences(note) from orders": "sentences is not supported.*--engine spark",
    "select ^input_file_name() from orders": "has no file to name here",
    "select ^_metadata.file_name from orders": "has no file to name here",
    "select ^id from (select id, id from orders)": "selects twice.*--engine spark",
    "select ^id from (select id, amount id from orders)": "ambiguous",
    "select * from (select 1 a) tablesample (^5 percent) repeatable (0) t": "--engine spark",
    "select id from orders o union select 2 order by ^o.id": "--engine spark",
    "select ^grouping_id() from orders group by grouping sets (())": "--engine spark",
    "select ^date 'today'": "current_date.*--engine spark",
    "select ^cast(note as geography(any)) from orders": "--engine spark",
    "from orders |> ^group by id": "expected a pipe operator",
    "from orders |> set ^nte = 1": "unknown column 'nte'",
    "select id from orders group by id having max(amount) > 0 order by ^min(amount)": "order by its alias",
    "select * from orders tablesample (^5 percent)": "--engine spark",
    "select e from orders left join lateral ^explode(tags) x(e)": "without ON.*--engine spark",
    "select ^to_date(note, 'yyyyMd') from orders": "no separator.*--engine spark",
    "select ^from_json(note, 'a int, _corrupt_record string') from orders": "--engine spark",
    """select ^schema_of_json('{"a":1,"a":2}')""": "repeated name.*--engine spark",
    "select ^array_contains(tags, NULL) from orders": r"does not take \(array<string>, void\)",
    "select id + 1 k, sum(^k) over () from orders": "alias 'k' cannot be used in a window",
    "select ^date_format(now(), note) from orders": "constant.*--engine spark",
}


def mistakes(sql, session=None):
    with pytest.raises(ProjectError) as raised:
        analyze(Text.of(Source("query.sql", sql)), TABLES, session or Session())
    return raised.value.diagnostics


@pytest.mark.parametrize(("marked", "message"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_mistake_is_reported_at_its_character(marked, message):
    (mistake,) = mistakes(marked.replace("^", ""))
    assert re.search(message, f"{mistake.message} {mistake.hint}")
    assert mistake.column == marked.index("^") + 1


def test_every_mistake_is_reported_once():
    found = mistakes("with w as (select nope from orders)\nselect upper(nope), lenght(1) + 1\nfrom w, missing where x")
    assert [(mistake.line, mistake.column) for mistake in found] == [(1, 19), (2, 21), (3, 9)]


def test_a_syntax_error_names_what_it_met():
    (mistake,) = mistakes("select id\nfrom orders\nwhere (id > 1 order by id")
    assert (mistake.message, mistake.line, mistake.column) == ("syntax error at 'order by': expected )", 3, 15)


@pytest.mark.parametrize(
    "sql",
    [
        "select * replace (1 as id) from orders",
        "select distinct on (id) note from orders",
        "select [1, 2]",
        "select {'a': 1}",
        "select tags[1:2] from orders",
        "select * from orders asof join crm.customers c on orders.id >= c.id",
        "select * from orders positional join crm.customers using sample 1",
        "select note:a from orders",
        "select *",
        "select id into copy from orders",
        "select 1 a union by name select 2 b",
        "select sum(id order by id) from orders",
        "select note.upper() from orders",
        "select cast(id as hugeint) from orders",
        "select * from unnest(array(1))",
        "select id from orders limit 5 percent",
    ],
)
def test_syntax_of_other_dialects_does_not_get_through(sql):
    assert mistakes(sql)


def test_absurd_nesting_is_refused():
    assert "nested too deeply" in mistakes(f"select {'abs(' * 2000}1{')' * 2000}")[0].message


def test_on_spark_only_real_mistakes_count():
    spark = Session(engine="spark")
    query = analyze("select id, sentences(note) v, approx_top_k(id) k from orders group by 1, 2", TABLES, spark)
    assert str(query.schema) == "struct<id:int,v:unknown,k:unknown>"
    assert "unknown column" in mistakes("select sentences(nte) from orders", spark)[0].message


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("cast('12x' as int)", "cannot cast '12x' .string. to int"),
        ("cast(300 + 0 as tinyint)", "cannot cast '300' .int. to tinyint"),
        ("to_date('31.02.2024', 'dd.MM.yyyy')", "cannot read '31.02.2024' as a date of the pattern dd.MM.yyyy"),
        ("parse_json('{')", "parse_json cannot read '{'"),
        ("parse_json('[1]'):[0]::date", "cannot cast the variant 1 to date"),
        ("to_timestamp('10 XYZT', 'HH z')", "the time zone XYZT .*--engine spark"),
        ("array(1)[3]", "index 3 is out of bounds"),
        ("percentile_approx(id, 0.5) from range(5000)", "of 5000 values has no fixed answer.*--engine spark"),
        ("""from_json('{"m":{"a":1,"a":2}}', 'm map<string,int>')""", "the name 'a' twice.*--engine spark"),
        ("try_cast(1700000000000000000 as timestamp)", "1700000000000000000 seconds are too many"),
        ("'ab' like concat('a', chr(92), 'b')", "can be followed only by %, _ or itself"),
        ("try_cast(X'61FF' as string)", "X'61FF' are not UTF-8.*--engine spark"),
        ("try_cast('03:04:05Z' as timestamp)", "03:04:05Z has a time zone and no date.*--engine spark"),
    ],
)
def test_a_failure_on_data_names_the_value(sql, message):
    with pytest.raises(duckdb.Error, match=message):
        run(connect(), f"select {sql}")


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("a int, b ^strng", "did you mean 'string'"),
        ("a int, ^A int", "declared twice"),
        ("a array<int^, b int", "expected '>'"),
        ("a ^decimal(40,2)", "1 to 38 digits"),
        ("a int ^b int", "expected a comma"),
    ],
)
def test_a_mistake_in_a_schema(marked, message):
    with pytest.raises(ProjectError, match=message) as raised:
        parse_schema(Text.of(Source("schema", marked.replace("^", ""))))
    assert raised.value.diagnostics[0].column == marked.index("^") + 1
