"""Random queries over tables that change at random: a table that takes in changes equals its whole query.

It runs with --all, and `MILLPOND_SEEDS=200` runs more seeds.
"""

import os
import random
from collections import Counter

import pyarrow as pa
import pytest
from current.projects import declare, join, table
from deltalake import DeltaTable, write_deltalake
from scratch_project import tuples

SEEDS = range(int(os.environ.get("MILLPOND_SEEDS", "2")))
FACTS = pa.schema([(name, pa.int32()) for name in ("id", "k", "n", "day")])
LABELS = pa.schema([("k", pa.int32()), ("n", pa.int32())])

# Each reads and gives the columns id, k, n and day, so that any can follow any other.
TEMPLATES = [
    "select id, k, n + 1 as n, day from {} a where n % 7 <> 0 or n is null",
    "select id, k, explode(array(n, 1)) as n, day from {} a",
    "select id, k, n, day from {0} a union all select id, k, 1, day from {0} b where n > 50",
    "select id, k, n, day from {} a union all select id, k, n, day from others",
    "select distinct k as id, k, n % 3 as n, 0 as day from {} a",
    "select max(id) as id, k, sum(n) as n, count(n) as day from {} a group by k",
    "select min(id) as id, k, sum(n) filter (where n > 20) as n, day from {} a group by k, day",
    "select count(*) as id, k % 40 as k, sum(n) as n, count(distinct day) as day from {} a group by k % 40",
    "select count(*) as id, min(k) as k, sum(n) as n, max(day) as day from {} a",
    "select max(id) as id, k, floor(avg(n)) as n, 1 as day from {} a group by k having count(*) > 2",
    "select max(id) as id, 0 as k, sum(n) as n, day from {} a group by day, k",
    "select max(id) as id, k, sum(n) as n, day from {} a group by k, rollup(day)",
    "select id, k, sum(n) over (partition by k) as n, day from {} a",
    "select id, k, n, day from (select *, row_number() over (partition by k order by n desc, id, day) r from {} a)"
    " where r = 1",
    "select id, k, n, day from {} a qualify row_number() over (partition by k order by day nulls last, n, id) = 1",
    "select id, k, n, day from {} a qualify row_number() over (partition by k order by day, n, id) = 1 and n > 30",
    "select id, k, n, day from {} a qualify row_number() over (partition by k order by day desc, n, id) <= 2",
    "select id, k, n, day from {} a order by n desc, id, k, day limit 20",
    "select a.id, a.k, a.n + b.n as n, a.day from {} a join labels b on a.k = b.k",
    "select a.id, b.n as k, a.n, a.day from {} a left join labels b on a.k = b.k",
    "select a.id, b.n as k, a.n, a.day from {} a join labels b on a.k <=> b.k",
    "select a.id, b.k, a.n, b.n as day from {} a right join labels b on a.k = b.k and a.n > 60",
    "select a.id, k, a.n, b.n as day from {} a full join labels b using (k)",
    "select a.id, 0 as k, a.n, a.day from {} a left anti join labels b on a.k = b.k",
    "select id, k, n, day from {} a where exists (select 1 from labels b where b.k = a.k and b.n > 10)",
    "select id, k, n, day from {} a where k not in (select k from labels where k < 30)",
    "select a.id, 1 as k, b.n, a.day from {} a left join (select k, sum(n) n from others group by k) b on a.k = b.k",
    "select id, k, n, day from {} a except select id, k, n, day from others",
]


class Sources:
    """Delta tables of several files each, which another tool changes."""

    def __init__(self, root, chance):
        self.root = root
        self.chance = chance
        self.next_id = 0
        for day in range(6):
            self.add("facts", day, 80)
        self.add("others", 0, 20)
        self.label(range(0, 150, 2))

    def maybe(self, value):
        return None if self.chance.random() < 0.1 else value

    def add(self, name, day, count):
        ids = range(self.next_id, self.next_id + count)
        self.next_id += count
        draw = self.chance.randrange
        rows = [{"id": id_, "k": self.maybe(draw(150)), "n": self.maybe(draw(100)), "day": day} for id_ in ids]
        rows += rows[:1]
        write_deltalake(self.root / name, pa.Table.from_pylist(rows, FACTS), mode="append")

    def label(self, keys):
        rows = [{"k": self.maybe(key), "n": self.maybe(self.chance.randrange(60))} for key in keys]
        write_deltalake(self.root / "labels", pa.Table.from_pylist(rows, LABELS), mode="append")

    def change(self, day):
        draw = self.chance.randrange
        facts, labels = DeltaTable(self.root / "facts"), DeltaTable(self.root / "labels")
        first = draw(self.next_id)
        some = f"id between {first} and {first + 3}"
        changes = [
            *[lambda: self.add("facts", day, 6)] * 4,
            lambda: self.add("others", day, 3),
            lambda: facts.delete(some),
            lambda: facts.update({"k": str(draw(150)), "n": "n + 1"}, predicate=some),
            lambda: self.label([draw(150)]),
            lambda: labels.delete(f"k between {first % 150} and {first % 150 + 2}"),
            lambda: labels.update({"n": str(draw(60))}, predicate=f"k is null or k = {2 * draw(75)}"),
            lambda: facts.optimize.compact(target_size=4000),
        ]
        self.chance.choice(changes)()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_a_table_that_takes_in_changes_equals_its_whole_query(lake, seed):
    chance = random.Random(seed)
    sources = Sources(lake.root / "lake", chance)
    queries = {}
    blocks = [table(name) for name in ("facts", "others", "labels")]
    for name in ("t0", "t1", "t2", "t3", "t4"):
        input_ = chance.choice(["facts", "facts", *queries])
        query = chance.choice(TEMPLATES).format(input_)
        if chance.random() < 0.3:
            query = chance.choice(TEMPLATES).format(f"({query})")
        queries[name] = query
        inputs = dict.fromkeys([input_, *(one for one in ("others", "labels") if one in query)])
        layout = chance.choice(["", "", "partitions = [day], keepPartitions = false"])
        blocks += [table(name, layout if " as day" not in query else ""), join(", ".join(inputs), name, query)]
    declare(lake, *blocks)
    lake.run()
    works = Counter()
    for day in range(6, 11):
        for _ in range(chance.choice([1, 1, 2])):
            sources.change(day)
        result = lake.run(day)
        works.update(action.work for action in result.actions.values())
        project = lake.project()
        for name, query in queries.items():
            stored, whole = (Counter(tuples(project.sql(one))) for one in (f"select id, k, n, day from {name}", query))
            assert stored == whole, f"{query}: {result.actions[f'to_{name}'].reason}"
    assert works["changes"] or seed > 1
