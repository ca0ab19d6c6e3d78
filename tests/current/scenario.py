"""One random project with its model: how it is fed, run, and brought past the stops that the design allows."""

from itertools import count

from current.generator import DELETING_MODES, random_layout
from current.model import Model, Row, read_tables, scaled
from scratch_project import day as date_of

import millpond

KEYS = range(6)


class Scenario:
    def __init__(self, lake, random, processes=None):
        self.lake = lake
        self.random = random
        self.processes = processes
        """Makes kills real."""
        self.layout = random_layout(random)
        self.model = Model(self.layout)
        self.script = []
        self.may_stop = set()
        """The actions that have a reason to stop, until the next full run succeeds."""
        self.today = 0
        self.numbers = count(1)
        self.is_settled = False

    def start(self):
        self.save_project()
        self.write_lookup()
        self.deliver_day(keys=KEYS)
        self.deliver_to_inbox(keys=KEYS)
        self.settle()

    def note(self, line):
        self.script.append(line)
        self.is_settled = False

    def save_project(self):
        for name, text in self.layout.files().items():
            self.lake.write(name, text)

    def write(self, path, rows):
        self.note(f"write {path}: {[tuple(row) for row in rows]}")
        width = 3 if path.startswith("drops") else 4
        self.lake.write(path, "".join(",".join(map(str, row[:width])) + "\n" for row in [Row._fields, *rows]))
        self.model.files[path] = rows

    def remove(self, path):
        self.note(f"remove {path}")
        (self.lake.root / path).unlink()
        del self.model.files[path]

    def paths(self, folder):
        return [path for path in self.model.files if path.startswith(f"{folder}/")]

    def new_rows(self, day, keys=None):
        keys = keys or self.random.sample(KEYS, self.random.randint(1, 3))
        return [Row(next(self.numbers), key, self.random.randint(10, 99), day) for key in keys]

    def write_lookup(self):
        self.write("lookup/rates.csv", self.new_rows(0, self.random.sample(KEYS, 5)))

    def deliver_day(self, day=None, keys=None):
        if day is None:
            self.today += 1
            day = self.today
        path = f"drops/day={day}/{next(self.numbers)}.csv"
        self.write(path, self.new_rows(day, keys))
        self.model.load_day(day)
        return path

    def deliver_to_inbox(self, keys=None):
        rows = self.new_rows(self.random.randint(1, self.today), keys)
        self.write(f"inbox/{next(self.numbers)}.csv", rows)
        self.model.log += scaled(rows, self.layout.factors["log"])

    @property
    def deletes_files(self):
        return self.layout.modes["log"] in DELETING_MODES

    def clock(self):
        return date_of(next(self.numbers))

    def run(self, names=None, *, may_fail=(), **options):
        """Gives the result, and the actions that failed. Only those with a reason to stop, or of `may_fail`, may."""
        feed = names and ",".join(f"ids:{self.layout.action_of(name)}" for name in names)
        self.note(f"run {feed or ''} {options or ''}")
        try:
            result = self.lake.project().run(feed, reference_time=self.clock(), **options)
        except millpond.RunFailedError as error:
            result = error.result
        self.forget_taken_files()
        self.script += [f"    {one.id} {one.state}: {one.reason}" for one in result.actions.values()]
        failed = []
        for name in self.layout.steps:
            action = result.actions.get(self.layout.action_of(name))
            if action and action.state == "failed":
                message = "\n".join(map(str, action.diagnostics))
                names_a_way = any(way in message for way in ("--full-refresh", "--force", "--accept-changes"))
                is_stop = name in self.may_stop and names_a_way
                assert is_stop or name in may_fail, f"{action.id} failed with no reason to: {message}"
                failed.append(name)
        return result, failed

    def forget_taken_files(self):
        for path in self.paths("inbox"):
            if not (self.lake.root / path).exists():
                assert self.deletes_files, f"{path} was deleted"
                del self.model.files[path]

    def refresh(self, name):
        """Rebuilds one table. Where that is refused, as it would drop rows, everything is rebuilt by force."""
        has_files = name != "log" or self.paths("inbox")
        if has_files and not self.run([name], full_refresh=True, may_fail=self._would_lose_rows())[1]:
            self.model.refresh(name)
        else:
            self.force_refresh()
        if name == "stg":
            self.may_stop |= {"appended"}

    def force_refresh(self):
        self.deliver_to_inbox()  # An input with no files skips its action.
        self.model.force_refresh()
        self.may_stop.clear()
        self.run(full_refresh=True, force=True)

    def _would_lose_rows(self):
        names = set()
        if {row.id for row in self.model.log} - {row.id for row in self.model.rows_in("inbox")} or self.deletes_files:
            names.add("log")
        if self.model.days.keys() - {row.day for row in self.model.rows_in("drops")}:
            names |= {"stg", *self.layout.accumulating}
        return names

    def stored(self):
        return read_tables(self.lake.project(), self.layout)

    def settle(self):
        """Runs everything until it succeeds, and then holds the tables against the model."""
        if self.is_settled:
            return
        followed = set()
        while stopped := self.run()[1]:
            assert stopped[0] not in followed, f"{stopped[0]} stops again after a full refresh"
            followed.add(stopped[0])
            self.refresh(stopped[0])
        self.may_stop.clear()
        self.model.verify(self.stored())
        self._verify_idle()
        self.is_settled = True

    def _verify_idle(self):
        planned = self.lake.project().plan().actions
        busy = {id_: one.reason for id_, one in planned.items() if one.work != "none" or one.stops}
        assert not busy, f"after a full run, the plan still has work: {busy}"
        before = self.lake.files("lake")
        result = self.lake.project().run(reference_time=self.clock())
        busy = {one.id: one.reason for one in result.actions.values() if one.state != "skipped"}
        assert not busy, f"a second run did work: {busy}"
        assert self.lake.files("lake") == before, "a second run wrote to the lake"
