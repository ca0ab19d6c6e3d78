"""Gives each action its turn once those before it are done. A failure cancels only what depends on it."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from graphlib import TopologicalSorter

from millpond.actions.base import Runnable
from millpond.diagnostics import DataError, Diagnostic, MillpondError
from millpond.run.action_run import ActionRun, Run
from millpond.run.results import ActionResult, Observer, RunResult

DEBUG = "MILLPOND_DEBUG"


class Runner:
    def __init__(self, run: Run, result: RunResult, observer: Observer) -> None:
        """It fills `result`, which the run's flow reads."""
        self._run, self._result, self._observer = run, result, observer
        self._pipeline = run.lake.pipeline
        self._earlier = run.recorder.earlier.actions if run.recorder and run.recorder.earlier else {}
        self._causes: dict[str, str] = {}
        """For each action that failed or was cancelled, the one that failed."""

    def run(self, parallelism: int) -> None:
        actions = [
            action for action in self._pipeline.in_order(self._run.flow.selected) if isinstance(action, Runnable)
        ]
        _ = self._run.lake.embedded  # Each turn copies the lake, and they are to share this engine.
        if parallelism > 1 and self._run.recorder:
            self._together(actions, parallelism)
        else:
            for action in actions:
                self._end(self._result_of(action))

    def _together(self, actions: list[Runnable], parallelism: int) -> None:
        from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

        by_id, stop = {action.id: action for action in actions}, self._run.stop
        graph = TopologicalSorter({id_: by_id.keys() & self._pipeline.predecessors(id_) for id_ in by_id})
        graph.prepare()
        running: set[Future[ActionResult]] = set()
        with ThreadPoolExecutor(parallelism) as pool:
            try:
                while graph.is_active():
                    for id_ in graph.get_ready():
                        running.add(pool.submit(self._result_of, by_id[id_]))
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    for result in (future.result() for future in done):
                        self._end(result)
                        graph.done(result.id)
            except BaseException:
                stop.is_asked = True
                raise

    def _result_of(self, action: Runnable) -> ActionResult:
        return self._settled(action) or self._take(action)

    def _settled(self, action: Runnable) -> ActionResult | None:
        """The result of an action that gets no turn."""
        earlier = self._earlier.get(action.id)
        if earlier and earlier.state in ("succeeded", "skipped"):
            reason = f"finished in attempt {earlier.attempt}"
            return ActionResult(action.id, "skipped", reason=reason, outputs=earlier.outputs)
        if cause := next(filter(None, map(self._causes.get, self._pipeline.predecessors(action.id))), None):
            self._causes[action.id] = cause
            return ActionResult(action.id, "cancelled", reason=f"'{cause}' failed")
        return None

    def _take(self, action: Runnable) -> ActionResult:
        run, start = self._run, time.perf_counter()
        if run.stop.is_asked:
            return ActionResult(action.id, "cancelled", reason="interrupted")
        self._observer.started(action.id, run.lake.engine.progress)
        turn = ActionRun(run, action)
        try:
            result = turn.take()
        except (KeyboardInterrupt, SystemExit, Exception) as error:
            if isinstance(error, KeyboardInterrupt) or (run.stop.is_asked and not turn.published):
                run.stop.is_asked = True
                result = ActionResult(action.id, "cancelled", reason="interrupted")
            elif os.environ.get(DEBUG) and not isinstance(error, MillpondError):
                raise
            else:
                result = _failure(action, error, turn)
        finally:
            # In a preview, later actions read what is staged. After a stop, closing the engine frees it all.
            if run.recorder and not run.stop.is_asked:
                run.lake.engine.release()
                run.lake.scratch.release()
        return replace(result, seconds=time.perf_counter() - start)

    def _end(self, result: ActionResult) -> None:
        self._result.actions[result.id] = result
        if result.state == "failed":
            self._causes[result.id] = result.id
        self._observer.ended(result)
        earlier = self._earlier.get(result.id)
        if self._run.recorder and not (earlier and earlier.state in ("succeeded", "skipped")):
            self._run.recorder.action(
                result, set(self._names(result.id)) if result.diagnostics or result.warnings else ()
            )

    def _names(self, action_id: str) -> Iterator[str]:
        """The words of the project that a message about this action may quote."""
        for element in self._pipeline.needs(self._pipeline.actions[action_id]):
            yield element.id
            yield from (name for block in element.blocks() if isinstance(name := block.__dict__.get("name"), str))


def _failure(action: Runnable, error: BaseException, turn: ActionRun) -> ActionResult:
    if isinstance(error, MillpondError):
        found = error.diagnostics
    elif isinstance(error, OSError):
        found = [Diagnostic(str(error))]
    else:
        hint = f"set {DEBUG}=1 to see where it came from"
        found = [Diagnostic(f"unexpected {type(error).__name__} in '{action.id}': {error}", None, hint)]
    if turn.published:
        published = ", ".join(f"'{id_}'" for id_ in turn.published)
        found = [*found, Diagnostic(f"{published} had been published by then", None, "go on with --resume", "note")]
    return ActionResult(
        action.id,
        "failed",
        diagnostics=tuple(replace(one, origin=one.origin or action.origin) for one in found),
        warnings=tuple(turn.warnings),
        may_quote_rows=isinstance(error, DataError) or not isinstance(error, MillpondError | OSError),
    )
