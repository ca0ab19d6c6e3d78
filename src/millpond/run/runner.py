"""Runs each action once those before it are done. A failure cancels only what depends on it."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from graphlib import TopologicalSorter

from millpond.actions.base import Runnable
from millpond.diagnostics import DataError, Diagnostic, MillpondError
from millpond.diagnostics.row_values import with_foreign_text_hidden
from millpond.model.graph import reachable
from millpond.run.action_run import ActionRun
from millpond.run.housekeeping import keep_house
from millpond.run.locks import locking
from millpond.run.plan.kinds import kind_of
from millpond.run.results import ActionResult, Observer, RunResult
from millpond.run.shared import Run

DEBUG = "MILLPOND_DEBUG"


class Runner:
    """Goes through the selected actions, and fills in the run's result."""

    def __init__(self, run: Run, result: RunResult, observer: Observer) -> None:
        self._run = run
        self._result = result
        self._observer = observer
        self._pipeline = run.lake.pipeline
        self._earlier = run.recorder.earlier.actions if run.recorder and run.recorder.earlier else {}
        self._causes: dict[str, str] = {}
        """For each action that failed or was cancelled, the one that failed."""

    def run(self, parallelism: int) -> None:
        actions = [action for action in self._pipeline.in_order(self._run.selected) if isinstance(action, Runnable)]
        _ = self._run.lake.embedded  # Each action copies the lake, and they are to share this engine.
        if parallelism > 1 and self._run.recorder:
            self._together(actions, parallelism)
        else:
            for action in actions:
                self._end(self._result_of(action))
        if self._run.put_off and not self._run.stop.is_asked:
            self._finish_housekeeping(actions)
        if verdicts := self._run.verdicts:
            verdicts.forget_stamps()
            verdicts.save()

    def _finish_housekeeping(self, actions: list[Runnable]) -> None:
        """Expires the partitions that were spared for their readers, and brings derived tables up to date with that."""
        run = self._run
        for id_, writer in run.put_off.items():
            with locking(run.state, [id_], [], run.stop):
                readers = keep_house(run, id_, writer)
            if readers:
                message = f"housekeeping keeps partitions of '{id_}' that '{readers[0]}' has yet to take in"
                self._observer.noted([Diagnostic(message, run.lake.store(id_).origin, severity="warning")])
        if run.verdicts:
            run.verdicts.forget_stamps()
        readers = [reader for id_ in run.put_off for reader in self._pipeline.readers[id_]]
        following = reachable(readers, self._pipeline.successors)
        for action in actions:
            is_derived = action.stages_outputs and all(
                kind_of(run.lake, action, id_) == "derived" for id_ in action.outputs
            )
            if action.id in following and is_derived and action.id not in self._causes:
                again = self._execute(action, is_repeated=True)
                if again.state != "skipped":
                    self._end(again)

    def _together(self, actions: list[Runnable], parallelism: int) -> None:
        from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

        by_id = {action.id: action for action in actions}
        stop = self._run.stop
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
        return self._result_without_running(action) or self._execute(action)

    def _result_without_running(self, action: Runnable) -> ActionResult | None:
        """The result of an action that an earlier attempt has finished, or that cannot run."""
        earlier = self._earlier.get(action.id)
        if earlier and earlier.state in ("succeeded", "skipped"):
            reason = f"finished in attempt {earlier.attempt}"
            return ActionResult(action.id, "skipped", reason=reason, outputs=earlier.outputs)
        if cause := next(filter(None, map(self._causes.get, self._pipeline.predecessors(action.id))), None):
            self._causes[action.id] = cause
            return ActionResult(action.id, "cancelled", reason=f"'{cause}' failed")
        if errors := self._run.broken.get(action.id):
            return ActionResult(action.id, "failed", diagnostics=tuple(errors))
        return None

    def _execute(self, action: Runnable, *, is_repeated: bool = False) -> ActionResult:
        run = self._run
        start = time.perf_counter()
        if run.stop.is_asked:
            return ActionResult(action.id, "cancelled", reason="interrupted")
        self._observer.started(action.id, run.lake.engine.progress)
        action_run = _kind_of_action_run(run)(run, action, is_repeated=is_repeated)
        try:
            if run.recorder:
                run.recorder.begin(action.id)
            result = action_run.execute()
        except (KeyboardInterrupt, SystemExit, Exception) as error:
            if isinstance(error, KeyboardInterrupt) or (run.stop.is_asked and not action_run.published):
                run.stop.is_asked = True
                result = ActionResult(action.id, "cancelled", reason="interrupted")
            elif os.environ.get(DEBUG) and not isinstance(error, MillpondError):
                raise
            else:
                result = _failure(action, error, action_run)
        finally:
            # In a preview, later actions read what is staged. After a stop, closing the engine frees it all.
            if run.recorder and not run.stop.is_asked:
                run.lake.engine.release()
                run.lake.scratch.release()
        if not run.recorder:
            result = replace(result, warnings=(*result.warnings, *self._unseen_in_preview(action)))
        return replace(result, seconds=time.perf_counter() - start)

    def _unseen_in_preview(self, action: Runnable) -> Iterator[Diagnostic]:
        """What a preview has staged stands in only for the id under which it would be written."""
        for id_ in action.inputs:
            for one in self._pipeline.overlaps_of(id_):
                if one.kind != "possible" and one.id in self._run.lake.stand_ins:
                    message = f"'{action.id}' reads '{id_}' as it is, without what the run would write to '{one.id}'"
                    yield Diagnostic(message, action.origin, "try it with --sandbox NAME", "warning")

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
            yield from filter(None, (block.optional_setting("name", str) for block in element.blocks()))


def _kind_of_action_run(run: Run) -> type[ActionRun]:
    if run.lake.overlay is None:
        return ActionRun
    from millpond.run.sandbox.action_run import SandboxActionRun

    return SandboxActionRun


def _failure(action: Runnable, error: BaseException, action_run: ActionRun) -> ActionResult:
    if isinstance(error, MillpondError):
        found = [with_foreign_text_hidden(one, error) for one in error.diagnostics]
    elif isinstance(error, OSError):
        found = [Diagnostic(str(error))]
    else:
        hint = f"set {DEBUG}=1 to see where it came from"
        found = [Diagnostic(f"unexpected {type(error).__name__} in '{action.id}': {error}", None, hint)]
    if action_run.published:
        published = ", ".join(f"'{id_}'" for id_ in action_run.published)
        found = [*found, Diagnostic(f"{published} had been published by then", None, "go on with --resume", "note")]
    return ActionResult(
        action.id,
        "failed",
        diagnostics=tuple(replace(one, origin=one.origin or action.origin) for one in found),
        warnings=tuple(action_run.warnings),
        may_quote_rows=isinstance(error, DataError) or not isinstance(error, MillpondError | OSError),
    )
