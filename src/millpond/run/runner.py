"""Runs actions in order: stage everything, then publish."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

from millpond.actions.action import Runnable, Step
from millpond.actions.context import RunContext
from millpond.diagnostics import Diagnostic, MillpondError
from millpond.engines.scratch import locked
from millpond.run.results import ActionResult, Observer, RunResult
from millpond.stores.lake import Lake
from millpond.stores.store import Mark


class Runner:
    def __init__(self, lake: Lake, context: RunContext, state: Path, observer: Observer) -> None:
        self._lake = lake
        self._context = context
        self._state = state
        self._observer = observer
        self._token = uuid4().hex

    def run(self, action_ids: Collection[str]) -> RunResult:
        """A failure cancels only what depends on it."""
        pipeline, result = self._lake.pipeline, RunResult(self._lake.now)
        for action in pipeline.in_order(action_ids):
            assert isinstance(action, Runnable)
            before = {result.actions[id_].state for id_ in pipeline.predecessors(action.id) if id_ in result.actions}
            if before & {"failed", "cancelled"}:
                ended = ActionResult(action.id, "cancelled")
            else:
                ended = ActionResult(action.id, "skipped") if before == {"skipped"} else self._run(action)
            result.actions[action.id] = ended
            self._observer.ended(ended)
        return result

    def _run(self, action: Runnable) -> ActionResult:
        lake, start = self._lake, time.perf_counter()
        self._observer.started(action.id, lake.engine.progress)
        try:
            with self._only_writer(action):
                outcome = action.stage(Step(lake, action, self._context))
                for staged in outcome.staged.values() if outcome else ():
                    staged.publish(Mark(action.id, self._token))
        except (MillpondError, OSError) as error:
            found = error.diagnostics if isinstance(error, MillpondError) else [Diagnostic(str(error))]
            placed = tuple(replace(diagnostic, origin=diagnostic.origin or action.origin) for diagnostic in found)
            return ActionResult(action.id, "failed", time.perf_counter() - start, diagnostics=placed)
        finally:
            lake.engine.release()
            lake.scratch.release()
        seconds = time.perf_counter() - start
        return (
            ActionResult(action.id, "succeeded", seconds, outcome.metrics)
            if outcome
            else ActionResult(action.id, "skipped", seconds)
        )

    @contextmanager
    def _only_writer(self, action: Runnable) -> Iterator[None]:
        """Waits for another run of this project that is writing one of the action's outputs."""
        folder = self._state / "locks"
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            for id_ in sorted(set(action.outputs)):
                (folder / id_).touch()
                stack.enter_context(locked(folder / id_))
            yield
