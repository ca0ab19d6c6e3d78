"""What all transformers share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Literal

from millpond.actions.base import Step
from millpond.actions.context import evaluate
from millpond.diagnostics import ProjectError
from millpond.engines import Engine, Frame, trees
from millpond.model import Settings, Typed
from millpond.sql.types import STRING, Schema
from millpond.stores.setting_checks import missing_columns


class Described(Typed):
    """The settings that every transformer has."""

    ignored_settings = "name description"
    is_script: ClassVar[bool] = False
    """Whether its settings `code` and `file` give Python to run."""

    name: str | None = None
    """A name for it. The next SQL step can read its result under that name."""
    description: str | None = None
    """What it does."""


class Transformer(Described):
    """Turns one frame into another."""

    kind: ClassVar[str] = "transformer"
    default_name: ClassVar[str] = "transformer"
    effect: ClassVar[Literal["none", "by column", "any"]] = "any"
    """`none` changes no row. Under `by column`, a new column of the input changes nothing else in the result."""

    @abstractmethod
    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        """Gives the transformed rows. It also runs in `check`, on a frame with no rows.

        `name` is the input's id, or the name of the transformer before.
        """

    def chosen(self, frame: Frame, field: str, *, listed: bool) -> Schema:
        """The columns that a setting lists, or all others. One that does not exist is a mistake."""
        names = getattr(self, field)
        if missing := list(missing_columns(self, field, names, frame.schema, "column")):
            raise ProjectError(missing)
        folded = {name.lower() for name in names}
        return Schema(tuple(column for column in frame.schema if (column.name.lower() in folded) == listed))

    def keeping(self, engine: Engine, frame: Frame, field: str, *, listed: bool) -> Frame:
        """Selects the columns that a setting lists, or all others."""
        if not (names := self.chosen(frame, field, listed=listed).names):
            raise ProjectError("no column would be left", self.origin_of(field))
        return engine.select(frame, *map(trees.column, names))


class ManyToManyTransformer(Described):
    """Turns named frames into more named frames."""

    kind: ClassVar[str] = "many-to-many transformer"

    @abstractmethod
    def apply(self, step: Step, frames: Mapping[str, Frame]) -> dict[str, Frame]:
        """Gives its results by name, from the inputs and the earlier results. It also runs in `check`."""

    def result_names(self) -> list[str] | None:
        """The names of its results, or None if only running it tells."""
        return None


class WithOptions(Settings):
    """The settings of a transformer that passes options to the user's SQL or Python."""

    ignored_settings = "runtime_options"

    options: Mapping[str, str] = {}
    """Values for the code."""
    runtime_options: Mapping[str, str] = {}
    """More options, each a Spark SQL expression over the run, such as `runId` or `referenceTimestamp`."""

    def all_options(self, step: Step) -> dict[str, str]:
        """The built-in options, those of the project, and the values of the runtime options."""
        options = {"isExec": str(step.context.phase == "Exec").lower()}
        if len(outputs := step.action.outputs) == 1:
            options["outputDataObjectId"] = outputs[0]
        options |= self.options
        for name in self.runtime_options:
            fields = step.context.fields(step.partition_values)
            value = evaluate(step.lake.embedded, self.text_of("runtime_options", name), fields, STRING)
            if value is not None:
                options[name] = value
        return options
