"""What is proven about which input rows each part of an output depends on, and about its use of the clock."""

import random
from collections import Counter
from contextlib import ExitStack, closing
from datetime import date, timedelta

import pytest
from scratch_project import day

import millpond
from millpond import sql
from millpond.actions.base import Step
from millpond.actions.context import RunContext
from millpond.engines.duckdb.engine import DuckDBEngine
from millpond.engines.scratch import Scratch
from millpond.run.plan.locality import locality_of
from millpond.stores.store import Lake

COLUMNS = "day string, k int, n int"
DAILY = f'type = ParquetFileDataObject, partitions = [day], schema = "{COLUMNS}"'


def query(code, **options):
    settings = "".join(f", {name} {{ {value} }}" for name, value in options.items())
    return f'{{ type = SQLDfsTransformer, code.out = """{code}"""{settings} }}'


def on_a(transformer):
    return f"{{ type = DfTransformerWrapperDfsTransformer, subFeedsToApply = [a], transformer {{ {transformer} }} }}"


@pytest.fixture
def planned(lake):
    """Gives the locality of `out`, which is made from the daily `a` and `b` and the lookup `l`."""

    def plan(*transformers, a=DAILY, b=DAILY, out="", action="", more=""):
        steps = [one if one.startswith("{") else query(one) for one in transformers]
        lake.configure(f"""
            dataObjects.a {{ path = a, {a} }}
            dataObjects.b {{ path = b, {b} }}
            dataObjects.l {{ path = l, type = ParquetFileDataObject, schema = "{COLUMNS}" }}
            dataObjects.out {{ path = out, type = DeltaLakeTableDataObject, table.name = out, partitions = [day] }}
            dataObjects.out {{ {out} }}
            actions.load {{ type = CustomDataFrameAction, inputIds = [a, b, l], outputIds = [out] }}
            actions.load {{ transformers = [{", ".join(steps)}], {action} }}
            {more}
        """)
        pipeline = millpond.load(lake.root).pipeline
        engine = stack.enter_context(closing(DuckDBEngine(sql.Session(now=day(0)), Scratch(lake.root / ".scratch"))))
        load = pipeline.actions["other" if more else "load"]
        return locality_of(Step(Lake(pipeline, engine), load, RunContext(day(0))), load, load.outputs[0])

    with ExitStack() as stack:
        yield plan


NARROWED = {
    "select * from a where n > 0": "a",
    "select day, explode(array(k, n)) v from a": "a",
    "select day, v from a lateral view explode(array(k, n)) x as v": "a",
    "select *, uuid() id from a where rand() < 2": "a",
    "select * from a union all select * from b": "ab",
    "select * from a union select * from b": "ab",
    "select * from a union all select * from l": "",
    "select day, k from a union all select cast(k as string), n from b": "",
    "select distinct day, k from a": "a",
    "select day, sum(n) s from a group by day": "a",
    "select day, k, sum(n) s from a group by all": "a",
    "select k, day, sum(n) s from a group by 2, 1 having s > 1": "a",
    "select d day, s from (select day d, sum(n) s from a group by d)": "a",
    "select max(day) day, k from a group by k": "",
    "select day, k, sum(n) s from a group by day, rollup(k)": "a",
    "select day, k, sum(n) s from a group by grouping sets ((day), (day, k))": "a",
    "select day, k, sum(n) s from a group by grouping sets ((day), (k))": "",
    "select day, k, sum(n) s from a group by rollup(day, k)": "",
    "select day, k, sum(n) s from a group by day, k with cube": "",
    "select *, sum(n) over (partition by day, k) s from a": "a",
    "select *, sum(n) over w s from a window w as (partition by day)": "a",
    "select *, sum(n) over (partition by k order by day) s from a": "",
    "select * from a qualify row_number() over (partition by day order by n) = 1": "a",
    "select * from a qualify row_number() over (partition by k order by n) = 1": "",
    "select *, monotonically_increasing_id() id from a": "",
    "select * from a order by n": "a",
    "select * from a order by n limit 3": "",
    "with c as (select * from a limit 3) select * from c": "",
    "select a.* from a join b on a.day = b.day and a.k = b.k": "ab",
    "select a.* from a, b where b.day = a.day": "ab",
    "select * from a full join b using (day, k, n)": "ab",
    "select coalesce(a.day, b.day) day from a full join b on a.day = b.day": "ab",
    "select a.day from a full join b on a.day = b.day": "",
    "select b.day from a left join b on a.day = b.day": "",
    "select a.* from a join b on a.k = b.k": "a",
    "select a.* from a join b on a.day = b.day or a.k = b.k": "a",
    "select a.* from l join a on a.k = l.k": "a",
    "select a.* from a left join l using (k)": "a",
    "select a.* from l left join a using (k)": "",
    "select a.* from a anti join b on a.day = b.day": "ab",
    "select a.* from a anti join b on a.k = b.k": "a",
    "select a.* from a join (select * from l where rand() < 0.5) r using (k)": "",
    "select x.* from a x join a y on x.day = y.day": "a",
    "select x.* from a x join a y on x.k = y.k": "",
    "with c as (select * from a) select x.* from c x join c y using (k)": "",
    "select * from a where n > (select avg(n) from a)": "",
    "select * from a where n > (select avg(n) from l)": "a",
    "select * from a where n = (select max(n) from a x where x.day = a.day)": "a",
    "select * from a where n = (select max(n) from a x where x.k = a.k)": "",
    "select * from a where k in (select k from b)": "a",
    "select * from a where not exists (select 1 from b where b.day = a.day)": "ab",
    "select * from a except select * from b": "ab",
    "select * from a intersect all select * from l": "a",
    "select * from l except select * from a": "",
    "select * from a pivot (sum(n) for k in (1, 2))": "a",
    "select * from a unpivot (v for name in (k, n))": "a",
    "select * except (n) from a": "a",
    "select cast(k as string) day from a": "",
    "select concat(day, k) day from a": "",
    "select '1' as day from a": "",
    "select substr(day, 1, 7) day, count(*) c from a group by day": "a",
    "with recursive r as (select * from a union all select day, k, n - 1 from r where n > 0) select * from r": "",
}


@pytest.mark.parametrize(("code", "expected"), NARROWED.items(), ids=range(len(NARROWED)))
def test_inputs_that_can_be_narrowed(planned, code, expected):
    locality = planned(code)
    mapping = locality.partition_mapping(["day"])
    assert not locality.is_opaque
    assert "".join(mapping.inputs if mapping else ()) == expected


def test_the_proof_goes_through_transformers(planned):
    columns = on_a("type = ColumnsTransformer, renamedColumns.day = d, additionalColumns.origin = \"'shop'\"")
    locality = planned(columns, "select d day, origin, sum(n) s from a group by all")
    mapping = locality.partition_mapping(["origin", "Day", "s"])
    assert (mapping.columns, mapping.copied) == (("origin", "Day"), {"day"})
    assert mapping.groups("a", [{"DAY": "1"}]) == [{"origin": "shop", "Day": "1"}]


@pytest.mark.parametrize(
    ("transformer", "is_proven"),
    [
        ("type = DeduplicateTransformer, primaryKeyColumns = [k]", False),
        ("type = DeduplicateTransformer, primaryKeyColumns = [k, day], rankingExpression = n", True),
        ("type = EncryptColumnsTransformer, key = 0123456789abcdef, encryptColumns = [day]", False),
        ('type = FilterTransformer, filterClause = "n > 1"', True),
    ],
)
def test_transformers_count_as_they_are_in_a_run(planned, transformer, is_proven):
    locality = planned(on_a(transformer), "select * from a")
    assert not locality.is_opaque
    assert bool(locality.partition_mapping(["day"])) == is_proven


def test_an_unfiltered_input_is_a_lookup(planned):
    locality = planned("select * from a join b using (day, k, n)", action="inputIdsToIgnoreFilter = [b]")
    assert locality.partition_mapping(["day"]).inputs == ("a",)


def test_a_join_of_text_with_a_number_is_no_proof(planned):
    locality = planned("select a.* from a join b on a.day = b.day", b=DAILY.replace("day string", "day int"))
    assert locality.kept_apart(["a", "b"], ["day"]) == {"a"}


def test_days_are_grouped_into_months(planned):
    code = "select substr(a.day, 1, 7) month, count(*) c from a join b on a.day = b.day group by 1"
    locality = planned(code)
    mapping = locality.partition_mapping(["month"])
    days = [{"day": str(date(1900, 1, 1) + timedelta(number))} for number in range(100_000)]
    assert (mapping.inputs, mapping.copied) == (("a", "b"), set())
    assert mapping.groups("b", days) == [{"month": one["day"][:7]} for one in days]
    assert locality.kept_apart(["a", "b"], ["day"]) == set()


@pytest.mark.parametrize(
    "value", ["cast(day as int)", "cast(if(day = 'x', raise_error('no'), day) as int)", "day + 0", "int(day)"]
)
def test_a_partition_for_which_the_expression_fails(planned, value):
    mapping = planned(f"select {value} day from a where day != 'x'").partition_mapping(["day"])
    found = mapping.groups("a", [{"day": text} for text in ("07", "x", None, "7")])
    assert [one["day"] for one in found] == ["7", None, None, "7"]


@pytest.mark.parametrize(
    ("type_", "text", "expected"),
    [
        ("int", "07", "7"),
        ("string", "07", "07"),
        ("date", "2024-5-1", "2024-05-01"),
        ("decimal(5,2)", "1.5", "1.50"),
        ("boolean", "TRUE", "true"),
        ("timestamp", "2024-05-01T12:00:00.500+02:00", "2024-05-01 10:00:00.5"),
    ],
)
def test_copied_values_are_canonical(planned, type_, text, expected):
    mapping = planned("select * from a", a=DAILY.replace("string", type_)).partition_mapping(["day"])
    assert mapping.groups("a", [{"day": text}]) == [{"day": expected}]


def test_names_alone_prove_it_for_files_of_unknown_types(lake, planned):
    lake.write("a/day=1/rows.csv", "k,n\n1,2\n")
    locality = planned("select day, k, sum(n) s from a group by all", a="type = CsvFileDataObject, partitions = [day]")
    assert locality.partition_mapping(["day"]).copied == {"day"}


def test_the_output_need_not_have_the_columns(planned):
    locality = planned("select k, sum(n) s from a group by day, k")
    assert locality.kept_apart(["a"], ["day"]) == {"a"}
    assert locality.partition_mapping(["day"]) is None


def test_an_obstacle_has_its_place(planned):
    [obstacle] = planned("select day,\n  rank() over (order by n) r from a").obstacles(["a"], ["day"])
    assert obstacle.reason == "rank looks at rows of several parts"
    assert obstacle.origin.source.text[obstacle.origin.offset :].startswith("rank() over")


@pytest.mark.parametrize(
    ("transformer", "source"),
    [
        ("select typo from a", DAILY),
        ("select * from a", "type = ParquetFileDataObject, partitions = [day]"),
        ("{ type = PythonCodeDfsTransformer, code = \"setOutputDfs(dict(out=inputDfs['a']))\" }", DAILY),
        (query("select * from a where %{test}", runtimeOptions="test = \"concat('n > ', runId)\""), DAILY),
    ],
)
def test_what_is_opaque(planned, transformer, source):
    locality = planned(transformer, a=source)
    assert locality.is_opaque
    assert (locality.partition_mapping(["day"]), locality.kept_apart(["a"], ["day"])) == (None, set())
    assert locality.driving_inputs == {"a", "b", "l"}


def test_joins_and_driving_inputs(planned):
    union = planned("select a.day, l.n from a join l using (k) union all select day, n from b")
    assert (union.joins(["a", "b"]), union.joins(["a", "l"])) == (False, True)
    assert (union.driving_inputs, union.inputs_of("N")) == ({"a", "b"}, {"l", "b"})
    assert planned("select * from a where k in (select k from b)").joins(["a", "b"])
    assert planned("select * from a", action="mainInputId = b").driving_inputs == {"b"}


def test_a_file_transfer_passes_partitions_through(planned):
    more = """
        dataObjects.copy { path = copy, type = ParquetFileDataObject, partitions = [day] }
        actions.other { type = FileTransferAction, inputId = a, outputId = copy }
    """
    mapping = planned("select * from a", more=more).partition_mapping(["day"])
    assert (mapping.inputs, mapping.copied) == (("a",), {"day"})


def test_an_action_that_reads_partition_values_is_trusted(lake, planned):
    lake.deliver({"k": [1]}, folder="b/day=1")
    options = "day = \"partitionValues[0]['day']\""
    locality = planned(query("select '%{day}' as day, count(*) c, now() at from a", runtimeOptions=options))
    assert locality.partition_mapping(["day"]).copied == {"day"}
    assert (locality.reason_for_every_run, locality.stamps) == (None, {"at"})


TODAY = "today = \"date_format(referenceTimestamp, 'yyyy-MM-dd')\", run = runId"
RUN_COLUMNS = on_a("type = ColumnsTransformer, additionalColumns { run = runId, at = runStartTime }")
FIRST_ROW = on_a("type = DeduplicateTransformer, primaryKeyColumns = [k], rankingExpression = n")
CLOCK_USES = {
    "none": (["select *, uuid() u, rand() r from a"], "", "", None, False),
    "stamp": (["select *, current_date d, date_format(now(), 'yyyy') y from a"], "", "d y", None, False),
    "grouped stamp": (["select day, now() at, sum(n) s from a group by all"], "", "at", None, False),
    "dropped": (["select day from (select *, unix_timestamp() - n age from a)"], "", "", None, False),
    "context": ([RUN_COLUMNS, FIRST_ROW, "select * from a"], "", "at run", None, False),
    "options": (
        [query("select *, %{run} run, date '%{today}' d from %{inputViewName_a}", runtimeOptions=TODAY)],
        *("", "d run", None, False),
    ),
    "filter": (["select * from a where n > year(now())"], "", "", "it filters by the clock", False),
    "filtered day": (["select * from a where day = current_date()"], "", "", "it filters by the clock", True),
    "pasted filter": (
        [query("select * from a where day = '%{today}'", runtimeOptions=TODAY)],
        *("", "", "it filters by the clock", True),
    ),
    "context filter": ([RUN_COLUMNS, "select * from a where n = run"], "", "at", "it filters by the run's id", False),
    "partition": (["select current_date day from a"], "", "", "its partition column 'day' comes from the clock", True),
    "key": (
        ["select *, now() at from a"],
        *("table.primaryKey = [at]", "", "its key column 'at' comes from the clock", False),
    ),
    "append": (
        ["select *, now() at from a"],
        *("saveMode = Append", "at", "it appends the clock in its column 'at'", False),
    ),
    "computed": (
        ["select day, year(now()) - n age from a"],
        *("", "", "its column 'age' is computed from the clock", False),
    ),
    "pasted as SQL": (
        [query("select * from a where n > 0 and %{test}", runtimeOptions="test = \"concat('n > ', runId)\"")],
        *("", "", "it uses the run's id", True),
    ),
}


@pytest.mark.parametrize(("steps", "out", "stamps", "reason", "is_dated"), CLOCK_USES.values(), ids=list(CLOCK_USES))
def test_the_clock_and_the_run(planned, steps, out, stamps, reason, is_dated):
    locality = planned(*steps, out=out)
    assert (sorted(locality.stamps), locality.reason_for_every_run) == (stamps.split(), reason)
    assert locality.is_dated_by_run == is_dated


ONE_SOURCE = [
    "select * from {0} where n > 1",
    "select substr(day, 1, 1) day, k, n from {0}",
    "select day, k, explode(array(n, k)) n from {0}",
    "select distinct day, k, 1 n from {0}",
    "select day, k, int(sum(n)) n from {0} group by all",
    "select min(day) day, k, max(n) n from {0} group by k",
    "select substr(day, 1, 1) day, 1 k, int(count(*)) n from {0} group by 1",
    "select day, k, int(sum(n)) n from {0} group by day, rollup(k)",
    "select day, k, int(sum(n)) n from {0} group by k, rollup(day)",
    "select '11' as day, 1 k, int(count(*)) n from {0} where day = '11'",
    "select day, k, int(sum(n) over (partition by day)) n from {0}",
    "select day, k, int(sum(n) over (partition by substr(day, 1, 1))) n from {0}",
    "select * from {0} qualify rank() over (partition by k order by n) = 1",
    "select * from {0} order by all limit 4",
]
TWO_SOURCES = [
    "select * from {0} {set} select * from {1}",
    "select {day} day, x.k, y.n from {0} x {join} join {1} y on {on}",
    "select {day} day, x.k, y.n from {0} x {join} join {1} y on x.k = y.k where {on}",
    "select day, x.k, y.n from {0} x {join} join {1} y using (day)",
    "select x.* from {0} x {filter} join {1} y on {on}",
    "select * from {0} x where {exists} (select 1 from {1} y where {on})",
    "select day, k, (select int(count(*)) from {1} y where {on}) n from {0} x",
]
CHOICES = {
    "set": ["union all", "union all", "union", "except", "except all", "intersect", "intersect all"],
    "day": ["x.day", "y.day", "coalesce(x.day, y.day)"],
    "join": ["inner", "left", "right", "full"],
    "filter": ["semi", "anti"],
    "exists": ["exists", "not exists"],
    "on": ["x.day = y.day", "x.day <=> y.day", "x.k = y.k", "substr(x.day, 1, 1) = substr(y.day, 1, 1)"],
}
DAYS = ["11", "12", "21", None]


def random_query(chance, depth):
    def source():
        return f"({random_query(chance, depth - 1)})" if depth and chance.random() < 0.6 else chance.choice("aabbl")

    template = chance.choice(chance.choice([ONE_SOURCE, TWO_SOURCES]))
    return template.format(source(), source(), **{name: chance.choice(words) for name, words in CHOICES.items()})


@pytest.mark.slow
def test_the_union_over_partitions_equals_the_whole(planned):
    chance = random.Random(14)
    template = planned("select * from a")
    engine = template.step.engine

    def random_rows():
        days = ["null" if one is None else repr(one) for one in [*DAYS[:3], *chance.choices(DAYS, k=6)]]
        values = ", ".join(f"({one}, {chance.randint(1, 3)}, {chance.randint(1, 3)})" for one in days)
        return engine.materialize(engine.sql(f"select * from values {values} t(day, k, n)", {}))

    tables = {name: random_rows() for name in "abl"}

    def result(code, days):
        def narrowed(name):
            wanted = " or ".join(f"day <=> {'null' if one is None else repr(one)}" for one in days[name]) or "false"
            return engine.sql(f"select * from {name} where {wanted}", tables)

        return Counter(engine.rows(engine.sql(code, {**tables, **{name: narrowed(name) for name in days}})))

    proven = Counter()
    for _ in range(120):
        code = random_query(chance, 2)
        transformer = template.action.transformers[0].model_copy(update={"code": {"out": code}})
        action = template.action.model_copy(update={"transformers": (transformer,)})
        locality = locality_of(template.step, action, "out")
        assert not locality.is_opaque, code
        if inputs := locality.kept_apart(["a", "b"], ["day"]):
            proven["kept apart"] += 1
            pieces = [result(code, {name: [one] for name in inputs}) for one in DAYS]
            assert sum(pieces, Counter()) == result(code, {}), code
        if mapping := locality.partition_mapping(["day"]):
            proven["mapped"] += 1
            groups = {}
            for name in mapping.inputs:
                for one, group in zip(DAYS, mapping.groups(name, [{"day": one} for one in DAYS]), strict=True):
                    groups.setdefault(group["day"], {id_: [] for id_ in mapping.inputs})[name].append(one)
            pieces = {group: result(code, days) for group, days in groups.items()}
            assert all(row[0] == group for group, rows in pieces.items() for row in rows), code
            assert sum(pieces.values(), Counter()) == result(code, {}), code
    assert min(proven["kept apart"], proven["mapped"]) > 25


def test_the_steps_of_a_script(lake):
    lake.configure(f"dataObjects.sales {{ path = sales, {DAILY} }}")
    totals = "SELECT `day`, SUM(n) AS s, NOW() AS t FROM sales GROUP BY `day`"
    lake.write("report.sqrl", f"IMPORT dataObjects.sales;\nTotals := {totals};\n")
    pipeline = millpond.load(lake.root).pipeline
    [action] = [one for one in pipeline.actions.values() if "totals" in one.id.lower()]
    with closing(DuckDBEngine(sql.Session(now=day(0)), Scratch(lake.root / ".scratch"))) as engine:
        locality = locality_of(Step(Lake(pipeline, engine), action, RunContext(day(0))), action, action.outputs[0])
        assert locality.kept_apart(["sales"], ["day"]) == {"sales"}
        assert locality.kept_apart(["sales"], ["k"]) == set()
        assert (locality.stamps, locality.reason_for_every_run) == ({"t"}, None)
