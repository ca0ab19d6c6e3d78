"""What may happen to a project. Each step changes the files or tables, and tells the model what that means."""

import shutil
from contextlib import ExitStack, suppress
from unittest.mock import patch

import pyarrow as pa
from current.generator import DAYS_IN_PERIOD, FRAME
from current.model import Row
from current.scenario import KEYS
from deltalake import DeltaTable, write_deltalake

import millpond
from millpond.stores.files import hive, writes
from millpond.stores.tables.delta.writes import staging

STEPS = []


def step(weight):
    def register(function):
        STEPS.extend([function] * weight)
        return function

    return register


@step(4)
def deliver_day(scenario):
    scenario.deliver_day()


@step(3)
def deliver_to_inbox(scenario):
    scenario.deliver_to_inbox()


@step(2)
def deliver_late(scenario):
    day = scenario.random.choice(scenario.model.rows_in("drops")).day
    if free := sorted(set(KEYS) - {row.k for row in scenario.model.days[day]}):
        scenario.deliver_day(day, [scenario.random.choice(free)])
        scenario.may_stop.add("appended")


@step(2)
def correct(scenario):
    """The file keeps its size."""
    path = scenario.random.choice(scenario.paths("drops"))
    first, *others = scenario.model.files[path]
    scenario.write(path, [first._replace(n=109 - first.n), *others])
    scenario.model.load_day(first.day)
    scenario.may_stop.add("appended")
    return first.day


@step(2)
def change_lookup(scenario):
    scenario.write_lookup()


@step(1)
def clear_day(scenario):
    scenario.settle()
    day = scenario.model.rows_in("drops")[0].day
    if day < scenario.today:
        _clear(scenario, day)


@step(1)
def clear_inbox(scenario):
    scenario.settle()
    if scenario.layout.modes["log"] != FRAME:
        for path in scenario.paths("inbox"):
            scenario.remove(path)


@step(1)
def expire(scenario):
    """Housekeeping drops whole periods from `stg`, whose files the source has cleared too."""
    first_day = scenario.layout.first_day + DAYS_IN_PERIOD
    if first_day > scenario.today:
        return
    scenario.settle()
    scenario.note(f"retain the days from {first_day}")
    scenario.layout.first_day = first_day
    scenario.model.keep_expired(scenario.stored())
    scenario.save_project()
    for day in range(first_day):
        _clear(scenario, day)
    scenario.deliver_day()
    scenario.run()
    scenario.settle()


def _clear(scenario, day):
    for path in scenario.paths(f"drops/day={day}"):
        scenario.remove(path)
    shutil.rmtree(scenario.lake.root / f"drops/day={day}", ignore_errors=True)


@step(3)
def edit_derived(scenario):
    one = scenario.random.choice(scenario.layout.derived)
    one.constant += 1
    scenario.note(f"edit {one.name}: {one.query()}")
    scenario.save_project()


@step(2)
def edit_load(scenario):
    scenario.settle()
    name = scenario.random.choice(["stg", "log"])
    scenario.layout.factors[name] += 1
    scenario.note(f"edit {name}: n * {scenario.layout.factors[name]}")
    scenario.save_project()
    if scenario.layout.modes[name]:
        _pass_stop(scenario, name)
    else:
        scenario.model.refresh(name)
        scenario.may_stop.add("appended")
    scenario.settle()


def _pass_stop(scenario, name):
    deliver = scenario.deliver_day if name == "stg" else scenario.deliver_to_inbox
    deliver()
    scenario.may_stop.add(name)
    assert scenario.run()[1] == [name], f"{name} has a cursor and was edited, but did not stop"
    if scenario.random.random() < 0.5 or (name == "log" and scenario.deletes_files):
        scenario.may_stop.remove(name)
        scenario.run(accept_changes=True)
    else:
        scenario.refresh(name)


@step(2)
def rename(scenario):
    layout = scenario.layout
    tables = ["drops", "inbox", "lookup", "stg", "log", *layout.accumulating, *(one.output for one in layout.derived)]
    name = scenario.random.choice([*tables, *(f"to_{one}" for one in layout.steps)])
    layout.ids[name] = f"{name}_v{next(scenario.numbers)}"
    scenario.note(f"rename {name} to {layout.ids[name]}")
    scenario.save_project()


@step(3)
def run_all(scenario):
    scenario.settle()


@step(3)
def run_some(scenario):
    scenario.run(scenario.random.sample(scenario.layout.steps, scenario.random.randint(1, 3)))


@step(2)
def run_one_day(scenario):
    day = scenario.random.choice(scenario.model.rows_in("drops")).day
    scenario.run(scenario.random.choice([None, ["stg"]]), partition_values=[{"day": str(day)}])


@step(2)
def backfill_one_day(scenario):
    """A file is corrected, and just its day is run, or rebuilt."""
    scenario.settle()
    day = correct(scenario)
    values = [{"day": str(day)}]
    if scenario.random.random() < 0.5:
        scenario.run(partition_values=values)
    else:
        scenario.run(["stg"], full_refresh=True, partition_values=values)


@step(1)
def force_refresh(scenario):
    scenario.force_refresh()


@step(1)
def fail(scenario):
    """A delivery cannot be read, and is sent again."""
    path = scenario.deliver_day()
    scenario.note(f"spoil {path}")
    scenario.lake.write(path, "id,k,n\n1,1,many\n")
    assert "stg" in scenario.run(may_fail={"stg"})[1]
    scenario.write(path, scenario.model.files[path])


class Killed(BaseException):
    pass


@step(3)
def kill(scenario):
    scenario.deliver_day()
    scenario.deliver_to_inbox()
    moment = scenario.random.randrange(40 if scenario.processes else 10)
    scenario.note(f"kill a run at moment {moment}")
    time = scenario.clock().isoformat()
    if scenario.processes:
        command = ["-C", scenario.lake.root, "run", "--reference-time", time]
        [(status, shown)] = scenario.processes.run(command, kill_at=moment)
        assert status in (0, -9) or (status == 1 and scenario.may_stop), shown
    else:
        with dying_at(moment), suppress(Killed, millpond.RunFailedError):
            scenario.lake.project().run(reference_time=time)
    scenario.forget_taken_files()


def dying_at(moment):
    """A moment is just before or just after an output is published. From then on, nothing is."""
    left = moment

    def tick():
        nonlocal left
        left -= 1
        if left < 0:
            raise Killed

    def dying(publish):
        def wrapped(*arguments, **named):
            tick()
            publish(*arguments, **named)
            tick()

        return wrapped

    patches = ExitStack()
    for module in (staging, writes, hive):
        for owner in vars(module).values():
            if isinstance(owner, type) and owner.__module__ == module.__name__ and "publish" in vars(owner):
                patches.enter_context(patch.object(owner, "publish", dying(owner.publish)))
    return patches


@step(2)
def roll_back(scenario):
    """A bad day is loaded, perhaps passed on, and then taken back."""
    scenario.settle()
    scenario.deliver_day()
    result, _ = scenario.run(["stg"])
    is_passed_on = scenario.random.random() < 0.6
    if is_passed_on:
        scenario.run()
    scenario.note(f"rollback {result.run_id}")
    try:
        scenario.lake.project().rollback(result.run_id)
    except millpond.RunError:
        if not (is_passed_on and scenario.layout.accumulating):
            raise
        scenario.note("    refused")
        return
    if is_passed_on:
        scenario.may_stop.update(scenario.layout.accumulating)
    _clear(scenario, scenario.today)
    del scenario.model.days[scenario.today]
    scenario.today -= 1
    scenario.settle()


@step(2)
def lose_state(scenario):
    scenario.note("remove .millpond")
    shutil.rmtree(scenario.lake.root / ".millpond", ignore_errors=True)


@step(1)
def other_tool_deletes(scenario):
    scenario.settle()
    if len(scenario.model.log) > 1:
        row = scenario.random.choice(scenario.model.log)
        scenario.note(f"another tool deletes id {row.id} from log")
        DeltaTable(scenario.lake.root / "lake/log").delete(f"id = {row.id}")
        scenario.model.log.remove(row)


@step(1)
def other_tool_appends(scenario):
    row = Row(-next(scenario.numbers), 0, 7, 1)
    scenario.note(f"another tool appends {tuple(row)} to log")
    columns = {name: pa.array([value], "int32") for name, value in row._asdict().items()}
    write_deltalake(scenario.lake.root / "lake/log", pa.table(columns), mode="append")
    scenario.model.log.append(row)


@step(1)
def other_tool_optimizes(scenario):
    name = scenario.random.choice(["stg", "log", *scenario.layout.accumulating])
    scenario.note(f"another tool optimizes {name}")
    DeltaTable(scenario.lake.root / "lake" / name).optimize.compact()


@step(1)
def other_tool_restores(scenario):
    if scenario.deletes_files:
        return
    scenario.settle()
    version = scenario.lake.version("lake/log")
    scenario.deliver_to_inbox()
    scenario.run()
    scenario.note(f"another tool restores log to version {version}")
    DeltaTable(scenario.lake.root / "lake/log").restore(version)
    scenario.may_stop.add("log")
    scenario.settle()
