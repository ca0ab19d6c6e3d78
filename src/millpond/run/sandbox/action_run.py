"""One action's part of a run in a sandbox."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from millpond.actions.base import Runnable
from millpond.actions.step import Step
from millpond.diagnostics import Diagnostic, RunError
from millpond.run.action_run import ActionRun
from millpond.run.plan.forecast import forecast
from millpond.run.plan.planner import Planner
from millpond.run.plan.rebuilding import reason_to_spare
from millpond.run.plan.work import PlanOptions, StoppedError
from millpond.run.recording import Recorder
from millpond.run.results import ActionResult
from millpond.run.sandbox.cloning import clone_kind
from millpond.run.sandbox.tables import SandboxTables
from millpond.run.shared import Run
from millpond.run.staging import Evaluated, Write
from millpond.stores.tables.base import STATEMENTS


class SandboxActionRun(ActionRun):
    """Runs an action only if it has work, and then on clones of its outputs. Its inputs are left as they are."""

    def __init__(self, run: Run, action: Runnable, *, is_repeated: bool = False) -> None:
        super().__init__(run, action, is_repeated=is_repeated)
        assert isinstance(run.lake.overlay, SandboxTables)
        self._tables = run.lake.overlay
        # What would be sent to a topic or a service is not what a reader gets from there.
        self._outboxes = [id_ for id_ in action.inputs if clone_kind(run.lake.store(id_)) == "outbox"]
        self._lake.overlay = replace(self._tables, hidden=self._outboxes)

    def execute(self) -> ActionResult:
        action = self._action
        if not action.stages_outputs:
            return ActionResult(action.id, "skipped", reason="programs are not run in a sandbox")
        with self._run.stop.at_once():
            self._refuse_unserved_inputs()
            if reason := self._reason_to_rest():
                return ActionResult(action.id, "skipped", reason=reason)
            for id_ in action.outputs:
                self._tables.add(self._run.lake, id_)
        self.warnings += self._departures()
        try:
            return super().execute()
        except StoppedError as stop:
            return self._go_on(stop)

    def _refuse_unserved_inputs(self) -> None:
        """Raises if it would read stored data that the sandbox has written anew under another id."""
        action = self._action
        lake = self._lake
        before = set(lake.pipeline.predecessors(action.id))
        for id_ in action.inputs:
            if id_ in self._outboxes or self._tables.holds(id_):
                continue
            overlaps = self._tables.overlaps(lake, id_)
            written = [one.id for one in overlaps if not before.isdisjoint(lake.pipeline.writers[one.id])]
            if written and not self._tables.serving(lake, lake.store(id_)):
                message = f"'{id_}' reads data of '{written[0]}', and cannot see the sandbox's version of that"
                leaving_out = f"-f 'ids:.*,-startFromActionIds:{action.id}'"
                hint = f"let '{action.id}' read '{written[0]}' itself, or leave it out with {leaving_out}"
                raise RunError(message, lake.store(id_).origin, hint)

    def _reason_to_rest(self) -> str | None:
        """Why the outputs can stay as they are. Whatever is in doubt is left to the run itself."""
        action = self._action
        planner = self._planner(self._run.planner.request)
        planned = forecast(self._lake, planner, [action], self._run.context).actions[action.id]
        if planned.work != "none" or planned.stops or action.execution_condition:
            return None
        sources = (id_ for id_ in action.inputs if self._run.is_start(id_))
        return planned.reason if all(self._lake.open(id_).exists for id_ in sources) else None

    def _planner(self, request: PlanOptions) -> Planner:
        return Planner(self._run.state, request, self._run.planner.run)

    def _go_on(self, stop: StoppedError) -> ActionResult:
        """A stop protects stored rows, and those of a sandbox need none. So it takes the choice that loses nothing."""
        request = self._run.planner.request
        if request.full_refresh or request.accept_changes or self.published:
            raise stop
        if not reason_to_spare(self._action):
            try:
                return self._again(stop, replace(request, full_refresh=True), "--full-refresh")
            except StoppedError:
                if self.published:
                    raise
        return self._again(stop, replace(request, accept_changes=True), "--accept-changes")

    def _again(self, stop: StoppedError, request: PlanOptions, flag: str) -> ActionResult:
        action = self._action
        self._run = replace(self._run, planner=self._planner(request))
        self._lake.stand_ins.clear()
        result = super().execute()
        message = f"a real run would stop here, and the sandbox went on as with {flag}: {stop.diagnostics[0].message}"
        self._tables.warn(action.main_output(self._lake), message)
        return replace(result, warnings=(*result.warnings, Diagnostic(message, action.origin, severity="warning")))

    def _departures(self) -> Iterator[Diagnostic]:
        """Warns of what may make the result differ from that of a real run."""
        action = self._action
        for id_ in self._outboxes:
            if self._tables.holds(id_) or self._tables.overlaps(self._lake, id_):
                message = f"'{action.id}' reads '{id_}' as it is, without what the sandbox would send there"
                yield Diagnostic(message, action.origin, severity="warning")
        for side, ids in (("read", action.inputs), ("write", action.outputs)):
            for store in map(self._lake.store, ids):
                for field in STATEMENTS:
                    statement = store.optional_setting(field, str)
                    if side in field and statement:
                        yield store.problem(field, "a sandbox does not run this statement", None, "warning")

    def _step(self) -> Step:
        """As in a preview, no statement runs before reading."""
        return replace(super()._step(), preview=True)

    def _publish(self, evaluations: Sequence[Evaluated], writes: Sequence[Write], recorder: Recorder) -> None:
        """Without the evaluations, no source file is taken away, and no statement runs after reading."""
        super()._publish([], writes, recorder)
