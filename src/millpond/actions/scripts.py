"""Runs programs."""

from __future__ import annotations

import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import ClassVar

from millpond.actions.base import Runnable, StagedOutputs
from millpond.actions.step import Step
from millpond.diagnostics import Diagnostic, RunError
from millpond.diagnostics.masking import mask_urls
from millpond.engines import Frame
from millpond.model import Typed
from millpond.stores.store import Lake


class Program(Typed):
    """A program to run."""

    ignored_settings = "name description win_cmd"
    kind: ClassVar[str] = "script"

    name: str | None = None
    """A name for it."""
    description: str | None = None
    """What it does."""
    linux_cmd: str | None = None
    """The command line, split at blanks outside quotes. No shell is involved."""
    win_cmd: str | None = None
    """Accepted; it is for Windows."""

    def run(self, step: Step, parameters: Mapping[str, str]) -> dict[str, str]:
        """Gives the `name=value` words of its last line of output."""
        arguments = [value for name, value in sorted(parameters.items()) if name.startswith("param")]
        command = [*shlex.split(self.linux_cmd or ""), *arguments]
        last = ""
        try:
            with subprocess.Popen(
                command,
                cwd=step.lake.root,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                text=True,
                errors="replace",
            ) as process:
                for line in process.stdout or ():
                    print(mask_urls(line), end="", file=sys.stderr)
                    last = line if line.strip() else last
        except OSError as error:
            raise RunError(f"cannot run {command[0]}: {error.strerror}", self.origin_of("linux_cmd")) from error
        if process.returncode:
            raise RunError(f"{command[0]} ended with status {process.returncode}", self.origin_of("linux_cmd"))
        return dict(re.findall(r"(\w+)=(\S+)", last))


class CmdScript(Program):
    """A command, run in the project's folder."""

    def problems(self) -> Iterator[Diagnostic]:
        try:
            shlex.split(self.linux_cmd or "")
        except ValueError as error:
            yield self.problem("linux_cmd", f"cannot split this command: {str(error).lower()}")

    def lacks(self) -> Iterator[Diagnostic]:
        if not (self.linux_cmd or "").strip():
            yield Diagnostic("this script has no linuxCmd", self.origin, "Millpond runs on Linux and macOS")


class CustomScriptAction(Runnable):
    """Runs programs, which read and write for themselves. Its inputs and outputs only place it in the graph."""

    ignored_settings = "input_ids output_ids"
    stages_outputs: ClassVar[bool] = False

    input_ids: tuple[str, ...]
    """The data objects that must be ready before it."""
    output_ids: tuple[str, ...]
    """The data objects that the programs make."""
    scripts: tuple[Program, ...] = ()
    """Run in order. Words such as `param1=x` on one's last line of output become the next one's last arguments."""

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        return iter(())

    def plan(self, step: Step, inputs: Mapping[str, Frame]) -> dict[str, Frame]:
        return {}

    def stage(self, step: Step) -> StagedOutputs | None:
        if step.preview:
            return None
        parameters: dict[str, str] = {}
        for script in self.scripts:
            parameters = script.run(step, parameters)
        return StagedOutputs({})
