"""Random projects. Every table has the columns id, k, n and day, so any query can follow any other.

The source `drops` is loaded into `stg`, day by day. The source `inbox` is appended to `log` by a cursor. Derived
tables follow both, and an append, a merge and a history may follow `stg`.
"""

from dataclasses import dataclass, field

COLUMNS = "id, k, n, day"
DAYS_IN_PERIOD = 2
STATE = "executionMode.type = DataObjectStateIncrementalMode"
DAY_MODES = ["", STATE, "executionMode.type = PartitionDiffMode"]
FRAME = "executionMode { type = DataFrameIncrementalMode, compareCol = id }"
DELETING_MODES = ["executionMode.type = FileIncrementalMoveMode", "deleteDataAfterRead = true"]
LOG_MODES = [STATE, STATE, FRAME, *DELETING_MODES]

# Each means the same in Spark SQL and in DuckDB's. An edit changes the constant `c`.
_TOTALS = "min(id) as id, min(k) as k, cast(sum(n) + {c} as int) as n"
_PERIOD = f"cast(floor(day / {DAYS_IN_PERIOD}) as int)"
QUERIES = {
    "projection": "select id, k, n + {c} as n, day from {input}",
    "filter": "select id, k, n, day from {input} where n % 5 <> {c} % 5",
    "by day": f"select {_TOTALS}, day from {{input}} group by day",
    "by period": f"select {_TOTALS}, {_PERIOD} as day from {{input}} group by {_PERIOD}",
    "by key": f"select {_TOTALS}, 0 as day from {{input}} group by k",
    "window": "select id, k, cast(sum(n) over (partition by k) + {c} as int) as n, day from {input}",
    "join": "select a.id, a.k, a.n + b.n + {c} as n, a.day from {input} a join {lookup} b on a.k = b.k",
    "python": "select id, k, n + {c} as n, day from {input}",
}
PYTHON = """import pyarrow.compute as pc


def shift(table):
    return table.set_column(table.column_names.index("n"), "n", pc.add(table["n"], {c}).cast("int32"))
"""
ACCUMULATING = {
    "appended": ("CopyAction", "saveMode = Append"),
    "merged": ("CopyAction", "saveMode = Merge, table.primaryKey = [k]"),
    "history": ("HistorizeAction, closeMissing = false", "table.primaryKey = [k]"),
}


@dataclass
class Derived:
    """An action that overwrites. With an `origin`, it is one of several writers of its output."""

    name: str
    input: str
    output: str
    kind: str
    constant: int = 1
    store: str = "delta"
    is_partitioned: bool = False
    origin: str | None = None

    def query(self, id_of=str):
        return QUERIES[self.kind].format(input=id_of(self.input), lookup=id_of("lookup"), c=self.constant)


@dataclass
class Layout:
    """A project as data. A name never changes and gives the path; a rename changes only the id."""

    modes: dict
    derived: list
    accumulating: list
    factors: dict = field(default_factory=lambda: {"stg": 1, "log": 1})
    first_day: int = 0
    ids: dict = field(default_factory=dict)

    def id_of(self, name):
        return self.ids.get(name, name)

    def action_of(self, name):
        return self.id_of(f"to_{name}")

    @property
    def steps(self):
        """The names that `action_of` takes."""
        return ["stg", "log", *(one.name for one in self.derived), *self.accumulating]

    def files(self):
        code = {f"{one.name}.py": PYTHON.format(c=one.constant) for one in self.derived if one.kind == "python"}
        return {"lake.conf": "\n".join([*self._data_objects(), *self._actions()]), **code}

    def _data_objects(self):
        csv = 'type = CsvFileDataObject, schema = "id int, k int, n int, day int"'
        retention = f'type = PartitionRetentionMode, retentionCondition = "int(elements.day) >= {self.first_day}"'
        settings = {
            "drops": f"{csv}, path = drops, partitions = [day]",
            "inbox": f"{csv}, path = inbox",
            "lookup": f"{csv}, path = lookup",
            "stg": f"{_table('stg')}, partitions = [day], housekeepingMode {{ {retention} }}",
            "log": f"{_table('log')}, saveMode = Append",
        }
        for name in self.accumulating:
            settings[name] = f"{_table(name)}, {ACCUMULATING[name][1]}"
        for one in self.derived:
            settings[one.output] = _table(one.output, one.store)
            if one.is_partitioned:
                settings[one.output] += ", partitions = [origin, day]" if one.origin else ", partitions = [day]"
        return [f"dataObjects.{self.id_of(name)} {{ {text} }}" for name, text in settings.items()]

    def _actions(self):
        for name, source in (("stg", "drops"), ("log", "inbox")):
            query = f"select id, k, n * {self.factors[name]} as n, day from {self.id_of(source)}"
            yield self._action(name, source, name, "CopyAction", _sql(query), self.modes[name])
        for name in self.accumulating:
            yield self._action(name, "stg", name, ACCUMULATING[name][0])
        for one in self.derived:
            yield self._derived_action(one)

    def _derived_action(self, one):
        query = one.query(self.id_of)
        if one.origin:
            query = f"select *, '{one.origin}' as origin from ({query}) q"
        if one.kind == "join":
            output = self.id_of(one.output)
            return f"""actions.{self.action_of(one.name)} {{ type = CustomDataFrameAction
              inputIds = [{self.id_of(one.input)}, {self.id_of("lookup")}], outputIds = [{output}]
              transformers = [{{ type = SQLDfsTransformer, code.{output} = "{query}" }}] }}"""
        python = f"transformers = [{{ type = ScalaClassSparkDfTransformer, className = {one.name}.shift }}]"
        transformers = python if one.kind == "python" else _sql(query)
        return self._action(one.name, one.input, one.output, "CopyAction", transformers)

    def _action(self, name, input_, output, type_, *more):
        ends = f"inputId = {self.id_of(input_)}, outputId = {self.id_of(output)}"
        return f"actions.{self.action_of(name)} {{ {', '.join(filter(None, [f'type = {type_}', ends, *more]))} }}"


def random_layout(random):
    derived = []
    inputs = ["stg", "stg", "log"]
    # The design does not say whether expiry is still expiry after a table with no partitions, so none feeds one.
    may_feed_partitions = {"stg", "log"}
    for number in range(random.randint(2, 4)):
        name = f"d{number}"
        one = Derived(name, random.choice(inputs), name, random.choice(list(QUERIES)))
        one.store = random.choice(["delta", "parquet"])
        one.is_partitioned = one.input in may_feed_partitions and one.kind != "by key" and random.random() < 0.65
        if one.is_partitioned:
            may_feed_partitions.add(name)
        derived.append(one)
        inputs.append(name)
    if random.random() < 0.3:
        store = random.choice(["delta", "parquet"])
        for input_ in ("stg", "log"):
            kind = random.choice(["projection", "filter", "by day"])
            derived.append(
                Derived(f"both_{input_}", input_, "united", kind, store=store, is_partitioned=True, origin=input_)
            )
    modes = {"stg": random.choice(DAY_MODES), "log": random.choice(LOG_MODES)}
    return Layout(modes, derived, [name for name in ACCUMULATING if random.random() < 0.4])


def _table(name, store="delta"):
    if store == "parquet":
        return f'type = ParquetFileDataObject, path = "lake/{name}"'
    return f'type = DeltaLakeTableDataObject, path = "lake/{name}", table.name = {name}'


def _sql(query):
    return f'transformers = [{{ type = SQLDfTransformer, code = "{query}" }}]'
