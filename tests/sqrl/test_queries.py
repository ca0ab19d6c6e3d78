from datetime import UTC, datetime

import pytest

PETS = """
    _Pets := SELECT * FROM (VALUES (1, 'cat', 4), (2, 'dog', 9), (3, 'cat', NULL), (4, 'eel', 4)) AS p(id, kind, age);
    _Food := SELECT * FROM (VALUES ('cat', 'fish'), ('dog', 'bones'), ('fox', 'hens')) AS f(kind, food);
"""
QUERIES = {
    "SELECT id FROM _Pets ORDER BY age, id DESC": [3, 4, 1, 2],
    "SELECT id FROM _Pets ORDER BY age DESC LIMIT 2 OFFSET 1": [1, 4],
    "SELECT id AS n FROM _Pets ORDER BY age NULLS LAST, -n FETCH FIRST 2 ROWS ONLY": [4, 1],
    "SELECT DISTINCT kind FROM _Pets ORDER BY 1 DESC": ["eel", "dog", "cat"],
    "SELECT kind FROM _Pets GROUP BY kind HAVING COUNT(*) > 1": ["cat"],
    "SELECT COUNT(*) FROM _Pets GROUP BY ROLLUP (kind) ORDER BY COUNT(*) DESC LIMIT 2": [4, 2],
    "SELECT SUM(id) s FROM _Pets GROUP BY GROUPING SETS ((age), ()) ORDER BY s": [2, 3, 5, 10],
    "SELECT age / 5 AS band FROM _Pets GROUP BY age / 5 ORDER BY band": [None, 0, 1],
    "SELECT kind FROM _Pets FULL JOIN _Food USING (kind) WHERE id IS NULL OR food IS NULL ORDER BY kind": [
        "eel",
        "fox",
    ],
    "SELECT food FROM _Pets NATURAL JOIN _Food ORDER BY id": ["fish", "bones", "fish"],
    "SELECT a.id FROM _Pets a JOIN (_Food f JOIN _Pets b ON f.kind = b.kind) ON a.id = b.id + 1 ORDER BY 1": [2, 3, 4],
    "SELECT id FROM _Pets p WHERE NOT EXISTS (SELECT * FROM _Food f WHERE f.kind = p.kind)": [4],
    "SELECT id FROM _Pets WHERE (kind, age) IN (SELECT kind, 9 FROM _Food)": [2],
    "SELECT (SELECT MAX(food) FROM _Food f WHERE f.kind = p.kind) FROM _Pets p": ["fish", "bones", "fish", None],
    "SELECT t.n FROM _Food f, LATERAL (SELECT COUNT(*) n FROM _Pets WHERE kind = f.kind) t ORDER BY kind": [2, 1, 0],
    "SELECT kind FROM _Pets EXCEPT SELECT kind FROM _Food UNION ALL SELECT 'ant' ORDER BY kind": ["ant", "eel"],
    "WITH old(n) AS (SELECT id FROM _Pets WHERE age > 5) SELECT n + 0.5 FROM old": [2.5],
    "SELECT SUM(age) OVER w FROM _Pets WINDOW w AS (ORDER BY id ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)": [
        4,
        13,
        9,
        4,
    ],
    "SELECT LAST_VALUE(age) OVER (ORDER BY id) FROM _Pets": [4, 9, 9, 4],
    "SELECT LAG(kind, 1, '-') OVER (ORDER BY id) FROM _Pets": ["-", "cat", "dog", "cat"],
    "SELECT id FROM _Pets QUALIFY ROW_NUMBER() OVER (PARTITION BY age ORDER BY 1 DESC) = 1": [2, 3, 4],
    "SELECT n * i FROM UNNEST(ARRAY[5, 7]) WITH ORDINALITY AS u(n, i) ORDER BY i": [5, 14],
    "SELECT v FROM _Food LEFT JOIN UNNEST(IF(kind = 'dog', MAP[1, food], NULL)) m(k, v) ON TRUE": [None, "bones", None],
}


def test_queries(scripts):
    tests = "".join(f"/*+test */ T{index} := {query};\n" for index, query in enumerate(QUERIES))
    scripts.run(PETS + tests)
    assert {query: [row[0] for row in scripts.rows(f"T{index}")] for index, query in enumerate(QUERIES)} == QUERIES


def events(scripts, *rows):
    records = [{"who": who, "n": n, "t": f"2024-01-01T10:{minute:02}:00Z"} for who, minute, n in rows]
    scripts.records("events.jsonl", *records)
    return "CREATE TABLE _Events (WATERMARK FOR t AS t - INTERVAL '1' SECOND) LIKE `events.jsonl`;\n"


def minutes(rows):
    return [tuple(value.minute if isinstance(value, datetime) else value for value in row) for row in rows]


def test_windows(scripts):
    def window(name, call):
        return f"""{name} := SELECT window_start, window_end, SUM(n) AS n FROM TABLE({call})
            GROUP BY window_start, window_end, window_time ORDER BY window_start, window_end;\n"""

    five, ten = "INTERVAL '5' MINUTE", "INTERVAL '10' MINUTES"
    scripts.run(
        events(scripts, ("a", 22, 100), ("a", 10, 1), ("b", 11, 1000), ("a", 14, 10))
        + window("Tumble", f"TUMBLE(TABLE _Events, DESCRIPTOR(t), {ten})")
        + window(
            "Shifted", f"TUMBLE(DATA => TABLE _Events, TIMECOL => DESCRIPTOR(t), SIZE => {ten}, `OFFSET` => {five})"
        )
        + window("Hop", f"HOP(TABLE _Events, DESCRIPTOR(t), {five}, {ten})")
        + window("Cumulate", f"CUMULATE(TABLE _Events, DESCRIPTOR(t), {five}, {ten})")
        + window("Sessions", f"SESSION(TABLE _Events PARTITION BY who, DESCRIPTOR(t), {five})")
        + f"Older := SELECT TUMBLE_END(t, {ten}) AS e, COUNT(*) FROM _Events GROUP BY TUMBLE(t, {ten}) ORDER BY e;"
        + f"Recent := SELECT SUM(n) OVER (ORDER BY t RANGE {five} PRECEDING) FROM _Events ORDER BY t;"
    )
    assert minutes(scripts.rows("Tumble")) == [(10, 20, 1011), (20, 30, 100)]
    assert minutes(scripts.rows("Shifted")) == [(5, 15, 1011), (15, 25, 100)]
    assert minutes(scripts.rows("Hop")) == [(5, 15, 1011), (10, 20, 1011), (15, 25, 100), (20, 30, 100)]
    assert minutes(scripts.rows("Cumulate")) == [(10, 15, 1011), (10, 20, 1011), (20, 25, 100), (20, 30, 100)]
    assert minutes(scripts.rows("Sessions")) == [(10, 19, 11), (11, 16, 1000), (22, 27, 100)]
    assert minutes(scripts.rows("Older")) == [(20, 3), (30, 1)]
    assert scripts.rows("Recent") == [(1,), (1001,), (1011,), (100,)]


def test_a_day_follows_the_local_clock(scripts):
    scripts.package(engines={"flink": {"config": {"table.local-time-zone": "Asia/Tokyo"}}})
    scripts.run(
        events(scripts, ("a", 0, 1))
        + "Days := SELECT window_start, window_time FROM TUMBLE(TABLE _Events, DESCRIPTOR(t), INTERVAL '1' DAY);"
    )
    assert scripts.rows("Days") == [(datetime(2024, 1, 1), datetime(2024, 1, 1, 14, 59, 59, 999000, UTC))]


@pytest.mark.both_engines
def test_a_temporal_join_sees_the_version_of_its_time(scripts):
    scripts.records(
        "sales.jsonl",
        *({"at": f"2024-01-01T10:{m}:00Z", "items": [{"who": "a", "count": 3}]} for m in ("05", "10", "25", "35")),
    )
    scripts.run(
        events(scripts, ("a", 10, 1), ("a", 30, 7), ("a", 20, 2), ("a", 20, 4), ("b", 0, 9))
        + """
        CREATE TABLE _Sales (WATERMARK FOR `at` AS `at`) LIKE `sales.jsonl`;
        Prices := DISTINCT _Events ON who ORDER BY t DESC;
        _Doubled := SELECT who, n * 2 AS price FROM Prices WHERE n < 7;
        Priced := SELECT s.`at`, p.price * i.`count` / 4 AS cost FROM _Sales s CROSS JOIN UNNEST(s.items) i
            LEFT JOIN _Doubled FOR SYSTEM_TIME AS OF s.`at` p ON p.who = i.who;
        Costs := SELECT window_end, AVG(cost) AS mean, LISTAGG(CAST(cost AS STRING)) AS costs
            FROM TABLE(HOP(TABLE Priced, DESCRIPTOR(`at`), INTERVAL '30' MINUTE, INTERVAL '1' HOUR))
            GROUP BY window_start, window_end ORDER BY window_end;
        """
    )
    assert minutes(scripts.rows("Prices")) == [("a", 7, 30), ("b", 9, 0)]
    assert minutes(scripts.rows("Priced")) == [(5, None), (10, 1), (25, 6), (35, None)]
    assert minutes(scripts.rows("Costs")) == [(30, 3, "1,6"), (0, 3, "1,6"), (30, None, None)]


def test_ties_and_unchanged_rows_in_distinct(scripts):
    scripts.run(
        events(scripts, ("a", 1, 1), ("a", 1, 2), ("a", 5, 3), ("a", 4, 9), ("a", 8, 3), ("b", 2, 5), ("b", 2, 6))
        + """
        Newest := DISTINCT _Events ON who ORDER BY t DESC;
        Oldest := DISTINCT _Events ON who ORDER BY t;
        /*+filtered_distinct_order */
        Changed := DISTINCT _Events ON who ORDER BY t DESC;
        _Totals := SELECT who, SUM(n) AS total FROM _Events WHERE who = 'b' GROUP BY who;
        Steps := SELECT total FROM TO_CHANGELOG(TABLE _Totals);
        """
    )
    assert minutes(scripts.rows("Newest")) == [("a", 3, 8), ("b", 6, 2)]
    assert minutes(scripts.rows("Oldest")) == [("a", 1, 1), ("b", 5, 2)]
    assert minutes(scripts.rows("Changed")) == [("a", 3, 5), ("b", 6, 2)]
    assert scripts.rows("Steps") == [(5,), (11,)]


def test_order_and_limit_reach_every_reader(scripts):
    scripts.run(
        PETS
        + """
        Oldest := SELECT id, kind FROM _Pets ORDER BY age DESC, id DESC LIMIT 3;
        Oldest.loud := UPPER(kind);
        Oldest.kind := loud || '!';
        Counted := SELECT COUNT(*) AS n FROM Oldest;
        /*+test */ Ids := SELECT id FROM Oldest WHERE id > 0;
        """
    )
    assert scripts.rows("Oldest") == [(2, "DOG", "DOG!"), (4, "EEL", "EEL!"), (1, "CAT", "CAT!")]
    assert scripts.rows("Counted") == [(3,)]
    assert scripts.rows("Ids") == [(2,), (4,), (1,)]


def test_a_declared_key_collapses_rows_only_on_request(scripts):
    scripts.run(PETS + "/*+primary_key(kind) */ Kinds := SELECT kind, id FROM _Pets; N := SELECT COUNT(*) FROM Kinds;")
    assert scripts.rows("Kinds") == [("dog", 2), ("cat", 3), ("eel", 4)]
    assert scripts.rows("N") == [(4,)]


def test_functions_and_relationships_answer_a_batch(scripts):
    scripts.run(
        PETS
        + """
        /*+query_by_any(kind, age) */ Pets := SELECT * FROM _Pets;
        Older(Than INT NOT NULL, kind STRING, limit_age AS Than + 1) :=
            SELECT * FROM Pets WHERE age >= :limit_age AND (:kind IS NULL OR kind = @kind) ORDER BY age DESC;
        Cats := SELECT id FROM TABLE(Older(kind => 'cat', than => 0));
        Pets.mate := SELECT * FROM Pets p WHERE p.kind = this.KIND ORDER BY p.id DESC LIMIT 1;
        Pets.peers := SELECT COUNT(*) AS n FROM Pets p WHERE p.age = this.age;
        Pets.chain RETURNS (step BIGINT NOT NULL) := WITH RECURSIVE up AS (
            SELECT id FROM "Pets" WHERE ID = this.id UNION ALL SELECT id + 1 FROM up WHERE id < 4)
            SELECT id::bigint FROM up ORDER BY id DESC;
        """
    )
    older, fields = scripts.script.queries["Older"], scripts.script.tables["Pets"].relationships
    assert scripts.call(older, (3, None), (0, "eel"), (9, None)) == [
        [(2, "dog", 9), (1, "cat", 4), (4, "eel", 4)],
        [(4, "eel", 4)],
        [],
    ]
    assert scripts.rows("Cats") == [(1,)]
    assert scripts.rows("Pets", None, 4) == [(1, "cat", 4), (4, "eel", 4)]
    assert scripts.call(fields["mate"], ["cat"], ["dog"]) == [[(3, "cat", None)], [(2, "dog", 9)]]
    assert scripts.call(fields["peers"], [4], [None]) == [[(2,)], [(0,)]]
    assert scripts.call(fields["chain"], [3]) == [[(4,), (3,)]]
    assert (older.base, fields["mate"].limit, fields["peers"].base) == ("Pets", 1, None)


def test_names_types_and_documentation(scripts):
    script = scripts.compiled(
        PETS
        + """
        /** Who eats what.
        Columns:
        - food: The favourite
        */
        Meals := SELECT *, id + 1 FROM _Pets p LEFT JOIN _Food f ON p.kind = f.kind;
        /*+no_query */ Kinds := SELECT kind, COUNT(*) AS n, SUM(id) AS ids, MAX(age) AS age FROM _Pets GROUP BY kind;
        _Unused := SELECT * FROM _Pets;
        Alerts := SUBSCRIBE SELECT * FROM _Pets;
        Mine(kind STRING NOT NULL METADATA FROM 'auth.pet.kind') := SELECT * FROM _Pets WHERE kind = :kind;
        """
    )
    meals, kinds = script.tables["Meals"], script.tables["Kinds"]
    assert [column.name for column in meals.columns] == ["id", "kind", "age", "kind0", "food", "EXPR$1"]
    assert (meals.doc, meals.columns[4].doc, meals.columns[4].type.nullable) == (
        "Who eats what.",
        "The favourite",
        True,
    )
    assert [c.type.ddl() for c in kinds.columns] == ["STRING NOT NULL", "BIGINT NOT NULL", "INT NOT NULL", "INT"]
    assert kinds.key == ("kind",)
    assert (list(script.queries), list(script.subscriptions)) == (["Meals", "Mine"], ["Alerts"])
    assert script.queries["Mine"].parameters[0][2:4] == ("claim", "pet.kind")
    assert "_Unused" not in scripts.project.pipeline.actions
