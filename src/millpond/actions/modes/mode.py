"""What all execution modes share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from millpond.actions.step import Step
from millpond.diagnostics import Diagnostic, suggest
from millpond.model import Settings, Typed

if TYPE_CHECKING:
    from millpond.actions.action import Runnable


@dataclass(frozen=True)
class Position:
    """Where some outputs of an action stand."""

    cursor: Mapping[str, Any] = field(default_factory=dict)
    """By input: what the mode gave when they were last published."""
    is_tidy: bool = False
    """The run that published them got to its end, its `afterwards` included."""
    is_start: bool = True
    """No action of this run writes the main input."""
    rebuilds: bool = False
    """Under `--full-refresh`: they are to be made from nothing."""


@dataclass
class Choice:
    """What a mode has found to do."""

    step: Step | None
    """None if there is nothing to read."""
    cursor: dict[str, Any] | None = None
    """JSON by input, to be published with the data."""
    warnings: list[Diagnostic] = field(default_factory=list)
    confirm: list[Callable[[], None]] = field(default_factory=list)
    """Called between staging and publishing. Raises if what was read is not what the cursor says."""
    afterwards: list[Callable[[], None]] = field(default_factory=list)
    """Called once every output has what was read."""


class ExecutionMode(Typed):
    """Chooses what an action reads."""

    kind: ClassVar[str] = "execution mode"
    finds_work: ClassVar[bool] = False
    """It tells by itself what is left to do, whatever the actions before it have done."""
    consumes: ClassVar[bool] = False
    """It takes away what it has read, which then cannot be read again."""
    reads_all: ClassVar[bool] = False
    """It asks for whole inputs, whatever the partition values."""

    def increments(self, step: Step, action: Runnable) -> list[str]:
        """The inputs that it narrows by other means than partition values."""
        return []

    def check(self, step: Step, action: Runnable) -> Iterator[Diagnostic]:
        """It may also raise `ProjectError`. `step.sources` is empty."""
        return iter(())

    @abstractmethod
    def choose(self, step: Step, action: Runnable, position: Position) -> Choice: ...


class Comparing(Settings):
    alternative_output_id: str | None = None
    """Compare with this data object in place of the main output, typically the end of a chain."""

    def compared(self, step: Step, action: Runnable) -> str:
        return self.alternative_output_id or action.main_output(step.lake)

    def unknown_alternative(self, step: Step) -> Diagnostic | None:
        id_, known = self.alternative_output_id, step.lake.pipeline.data_objects
        if id_ is None or id_ in known:
            return None
        return self.problem("alternative_output_id", f"unknown data object '{id_}'", suggest(id_, known))
