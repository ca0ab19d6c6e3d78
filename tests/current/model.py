"""What each table of a random project must hold, worked out in plain Python and plain DuckDB."""

from collections import namedtuple

import duckdb
import pyarrow as pa
from current.generator import COLUMNS, DAYS_IN_PERIOD, DELETING_MODES
from scratch_project import tuples

Row = namedtuple("Row", COLUMNS)


def scaled(rows, factor):
    return [row._replace(n=row.n * factor) for row in rows]


class Model:
    def __init__(self, layout):
        self.layout = layout
        self.files = {}
        """By path: the rows of each source file that was delivered."""
        self.days = {}
        """By day: the rows that `stg` was given, also those that have expired since."""
        self.log = []
        self.kept = {}
        """By derived action: the rows of its kept partitions."""

    def rows_in(self, folder):
        return [row for path, rows in self.files.items() if path.startswith(f"{folder}/") for row in rows]

    def load_day(self, day):
        self.days[day] = scaled(self.rows_in(f"drops/day={day}"), self.layout.factors["stg"])

    def refresh(self, name):
        """Rows whose files are there are computed again, and the others stay."""
        if name == "stg":
            for day in {row.day for row in self.rows_in("drops")}:
                self.load_day(day)
        elif name == "log":
            fresh = scaled(self.rows_in("inbox"), self.layout.factors["log"])
            ids = {row.id for row in fresh}
            self.log = [row for row in self.log if row.id not in ids and row.id > 0] + fresh  # Not another tool's.

    def force_refresh(self):
        self.days = {}
        self.kept = {}
        self.refresh("stg")
        if self.layout.modes["log"] not in DELETING_MODES:  # A refresh spares an action that takes its files away.
            self.log = []
            self.refresh("log")

    def keep_expired(self, stored):
        """Notes the partitions that must stay as they are, now that the days before `first_day` expire."""
        for one in self.layout.derived:
            if one.is_partitioned and one.input == "stg":
                self.kept[one.name] = [row for row in stored[one.name] if self._has_expired(one, row)]

    def verify(self, stored):
        loaded = [row for day in sorted(self.days) for row in self.days[day]]
        newest = {row.k: row for row in loaded}
        expected = {
            "stg": [row for row in loaded if row.day >= self.layout.first_day],
            "log": self.log,
            "appended": loaded,
            "merged": newest.values(),
            "history": newest.values(),
        }
        for one in self.layout.derived:
            expected[one.name] = self._computed(one, stored) + self.kept.get(one.name, [])
        for name in self.layout.steps:
            rows = stored[name]
            if name == "history":  # It outlives a refresh, and so knows keys that its input has lost.
                rows = [row for row in rows if row.k in newest]
            assert sorted(rows) == sorted(expected[name]), (
                f"{name} lacks {sorted(set(expected[name]) - set(rows))} and should not have "
                f"{sorted(set(rows) - set(expected[name]))}; it has {len(rows)} rows for {len(expected[name])}"
            )

    def _has_expired(self, derived, row):
        return row.day * (DAYS_IN_PERIOD if derived.kind == "by period" else 1) < self.layout.first_day

    def _computed(self, derived, stored):
        with duckdb.connect(config={"threads": 1}) as plain:
            for name, rows in ((derived.input, stored[derived.input]), ("lookup", self.rows_in("lookup"))):
                columns = {column: pa.array([getattr(row, column) for row in rows], "int32") for column in Row._fields}
                plain.register(name, pa.table(columns))
            return [Row(*row) for row in plain.execute(derived.query()).fetchall()]


def read_tables(project, layout):
    """By the name of each action's output: the stored rows, and of a history the current ones."""
    places = {name: layout.id_of(name) for name in layout.steps}
    if "history" in places:
        places["history"] += " where year(dl_ts_delimited) = 9999"
    for one in layout.derived:
        places[one.name] = layout.id_of(one.output) + (f" where origin = '{one.origin}'" if one.origin else "")
    columns = ", ".join(f"int({column})" for column in Row._fields)
    query = " union all ".join(f"select '{name}', {columns} from {place}" for name, place in places.items())
    stored = {name: [] for name in places}
    for name, *values in tuples(project.sql(query)):
        stored[name].append(Row(*values))
    return stored
