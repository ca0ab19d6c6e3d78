"""Serves the API of the current release, and switches to the next one when that is deployed."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from millpond.api.transport.server import ServeOptions, Server, listening, serving
from millpond.deploy.release.current import release_project
from millpond.deploy.release.home import DeployHome
from millpond.deploy.schedule.scheduler import log
from millpond.deploy.schedule.status import current_release
from millpond.diagnostics import MillpondError, ProjectError
from millpond.project import Project

_POLL_SECONDS = 0.5


@contextmanager
def serve_release(release: Project, *, report: Callable[[str], None] = log, **options: Any) -> Iterator[Server]:
    """Like `Project.serve`, for a project from `load_release`, but it follows later deploys."""
    if release.home is None:
        raise ProjectError(f"{release.root} is no release", hint="get one with load_release")
    asked = ServeOptions(**options)
    # The socket outlives each server, so a caller who comes during a switch waits and is not refused.
    with listening(asked) as listener, ExitStack() as running:
        deploy_home = DeployHome.of(release.home, release.profile)
        follower = _Follower(release, deploy_home, replace(asked, listener=listener), running, report)
        server = follower.start(release)
        thread = threading.Thread(target=follower.follow, daemon=True)
        thread.start()
        try:
            yield server
        finally:
            follower.stop.set()
            thread.join()


class _Follower:
    def __init__(
        self,
        release: Project,
        deploy_home: DeployHome,
        options: ServeOptions,
        running: ExitStack,
        report: Callable[[str], None],
    ) -> None:
        self._release = release
        self._deploy_home = deploy_home
        self._running = running
        self._report = report
        self._options = options
        self.stop = threading.Event()

    def start(self, release: Project) -> Server:
        server = self._running.enter_context(
            serving(release.workspace, release.scripts, release.configuration.merged, self._options)
        )
        self._release = release
        return server

    def follow(self) -> None:
        seen = None
        while not self.stop.wait(_POLL_SECONDS):
            try:
                current = current_release(self._deploy_home)
                is_new = current != seen and current.commit != self._release.root.name
                seen = current
                if is_new:
                    self._switch(current.commit)
            except (MillpondError, OSError) as error:
                self._report(f"cannot switch from release {self._release.root.name[:12]}:\n{error}")

    def _switch(self, commit: str) -> None:
        """Only one server may take mutations, so the old one stops first. It comes back if the new one cannot start."""
        old = self._release
        new = release_project(self._deploy_home, commit, config=old.locations, overrides=old.overrides)
        _forget_modules(old.root)
        _ = new.pipeline  # It is loaded while the old one still answers.
        self._running.close()
        try:
            self.start(new)
        except (MillpondError, OSError):
            _forget_modules(new.root)
            self.start(old)
            raise
        self._report(f"serving release {commit[:12]}")


def _forget_modules(root: Path) -> None:
    """Lets the next release import its own Python files, which have the same names."""
    sys.path[:] = [entry for entry in sys.path if entry != str(root)]
    for name, module in list(sys.modules.items()):
        if (getattr(module, "__dict__", {}).get("__file__") or "").startswith(f"{root}/"):
            del sys.modules[name]
