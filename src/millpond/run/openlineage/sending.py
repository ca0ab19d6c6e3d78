"""Sends the events beside the run, which a slow or absent server never fails."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx

from millpond.diagnostics import Diagnostic, MillpondError, errors_in
from millpond.engines.choice import EngineChoice
from millpond.model.global_options import OpenLineage
from millpond.run.check.pipeline import check_pipeline
from millpond.run.launch import launch
from millpond.run.openlineage.events import Json, LineageEvents
from millpond.run.options import RunOptions, reference_time
from millpond.run.results import ActionResult, Observer, RunResult
from millpond.run.selector import select
from millpond.run.workspace import Workspace


def launch_with_events(workspace: Workspace, options: RunOptions, observer: Observer, server: OpenLineage) -> RunResult:
    """Like `launch`, and sends an event when each action starts and when it ends."""
    pipeline = workspace.pipeline
    with workspace.lake(reference_time(None), EngineChoice(options.engine), for_checking=True) as lake:
        findings = check_pipeline(lake, to_run=select(pipeline, options.feed), rebuilding=options.full_refresh)
        if errors_in(findings.diagnostics):  # The run reports them, or finds that they do not concern it.
            return launch(workspace, options, observer)
        events = LineageEvents(lake, findings, server.namespace)
    with httpx.Client(timeout=server.timeout_seconds) as client, ThreadPoolExecutor(1) as thread:
        sender = _Sender(workspace, server, client, thread)
        return launch(workspace, options, _SendingObserver(observer, events, sender))


class _Sender:
    """Posts events in order. After a failure it drops the rest of a run's, so that it waits only once."""

    def __init__(
        self, workspace: Workspace, server: OpenLineage, client: httpx.Client, thread: ThreadPoolExecutor
    ) -> None:
        self._secrets = workspace.pipeline.secrets
        self._server = server
        self._client = client
        self._thread = thread
        self._failure: str | None = None

    def send(self, event: Json) -> None:
        self._thread.submit(self._post, event)

    def flush(self) -> list[Diagnostic]:
        """Waits until all events are sent, and gives a warning if some were not."""
        self._thread.submit(lambda: None).result()
        failure = self._failure
        self._failure = None
        if failure is None:
            return []
        message = f"could not send all OpenLineage events: {failure}"
        return [self._server.problem("url", message, "the run itself is not affected", "warning")]

    def _post(self, event: Json) -> None:
        if self._failure:
            return
        server = self._server
        address = f"{(server.url or '').rstrip('/')}/{server.endpoint.lstrip('/')}"
        try:
            headers = {"Authorization": f"Bearer {self._secrets.reveal(server.api_key)}"} if server.api_key else {}
            answer = self._client.post(address, json=event, headers=headers)
            if not answer.is_success:
                self._failure = f"the server answered {answer.status_code} {answer.reason_phrase}"
        except MillpondError as error:
            self._failure = error.diagnostics[0].message
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:  # Its text may quote the key.
            self._failure = f"the request ended in {type(error).__name__}"


class _SendingObserver(Observer):
    def __init__(self, inner: Observer, events: LineageEvents, sender: _Sender) -> None:
        self._inner = inner
        self._events = events
        self._sender = sender
        self._run_ids: dict[str, str] = {}

    def started(self, action: str, progress: Callable[[], float | None]) -> None:
        if action in self._run_ids:  # It was repeated after housekeeping, and had nothing to do.
            self._sender.send(self._events.end(ActionResult(action, "skipped"), self._run_ids[action]))
        self._run_ids[action] = str(uuid4())
        self._sender.send(self._events.start(action, self._run_ids[action]))
        self._inner.started(action, progress)

    def ended(self, result: ActionResult) -> None:
        if run_id := self._run_ids.pop(result.id, None):
            self._sender.send(self._events.end(result, run_id))
        self._inner.ended(result)

    def finished(self, result: RunResult) -> None:
        while self._run_ids:  # Likewise.
            action, run_id = self._run_ids.popitem()
            self._sender.send(self._events.end(ActionResult(action, "skipped"), run_id))
        self._inner.noted(self._sender.flush())
        self._inner.finished(result)

    def noted(self, diagnostics: Iterable[Diagnostic]) -> None:
        self._inner.noted(diagnostics)
