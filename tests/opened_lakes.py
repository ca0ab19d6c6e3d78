"""A project's data objects as an action sees them, for tests of what stores tell the planner."""

from contextlib import closing, contextmanager

from scratch_project import day

from millpond import sql
from millpond.engines.choice import EngineChoice, start_engine
from millpond.engines.scratch import Scratch
from millpond.stores.store import Lake


@contextmanager
def opened_lake(project):
    pipeline = project.project().pipeline
    choice = EngineChoice(*project.engine_options.values())
    session = sql.Session(now=day(0), engine=choice.name)
    with (
        closing(Scratch(project.root.parent / "scratch")) as scratch,
        closing(start_engine(choice, pipeline, session, scratch)) as engine,
    ):
        yield Lake(pipeline, engine)
