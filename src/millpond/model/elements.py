"""The three kinds of element that a project names: connections, data objects and actions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple, Self

from millpond.diagnostics import Origin
from millpond.model.settings import Settings, Typed


class Metadata(Settings):
    """Describes a connection or a data object in the catalog."""

    name: str | None = None
    """A title for people."""
    description: str | None = None
    """What it holds, in Markdown."""
    layer: str | None = None
    """The layer of the lake, such as `staging`. The feed selector's `layers:` matches it."""
    subject_area: str | None = None
    """The business area."""
    tags: tuple[str, ...] = ()
    """Free labels."""


class ActionMetadata(Settings):
    """Describes an action in the catalog, and names its feed."""

    name: str | None = None
    """A title for people. The feed selector's `names:` matches it."""
    description: str | None = None
    """What it does, in Markdown."""
    feed: str | None = None
    """The name that `--feed-sel` selects it by."""
    tags: tuple[str, ...] = ()
    """Free labels."""


class Reference(NamedTuple):
    """The id of another element, with the place where it is named."""

    id: str
    origin: Origin | None


class Element(Typed):
    """A block of configuration that has an id: a connection, a data object or an action."""

    ignored_settings = "id"

    id: str = ""

    def references(self, *fields: str) -> Iterator[Reference]:
        """The ids that these settings hold. A setting that this type of element lacks is skipped."""
        for field in fields:
            if (one := self.optional_setting(field, str)) is not None:
                yield Reference(one, self.origin_of(field))
            for index, id_ in enumerate(self.optional_setting(field, tuple) or ()):
                yield Reference(id_, self.origin_of(field, index))


class Connection(Element):
    """Settings that several data objects share."""

    kind: ClassVar[str] = "connection"
    metadata: Metadata = Metadata.model_construct()


class DataObject(Element):
    """A named place where data lives, such as a table, a folder of files or a topic."""

    ignored_settings = "metadata"
    kind: ClassVar[str] = "data object"
    metadata: Metadata = Metadata.model_construct()

    @property
    def connection_reference(self) -> Reference | None:
        """The connection that it names, if its type takes one and one is set."""
        return next(self.references("connection_id"), None)

    def quarantines(self) -> list[Reference]:
        """The data objects that take its bad rows."""
        return []


class Action(Element):
    """A step of the pipeline, which reads some data objects and writes others."""

    ignored_settings = "metadata"
    kind: ClassVar[str] = "action"
    checks_rows: ClassVar[bool] = False
    """Whether it applies constraints and expectations."""
    metadata: ActionMetadata = ActionMetadata.model_construct()
    quarantine_ids: ClassVar[tuple[str, ...]] = ()
    """The quarantines that it fills. The pipeline gives its copy of an action those that its data objects name."""

    @property
    def inputs(self) -> list[str]:
        """The ids of the data objects that it reads."""
        return self._ids("input")

    @property
    def infers_inputs(self) -> bool:
        """Whether its inputs are not listed, but taken from its queries."""
        return False

    @property
    def unfiltered_inputs(self) -> Sequence[str]:
        """The inputs that it reads whole, whatever the partition values and the execution mode."""
        return ()

    @property
    def outputs(self) -> list[str]:
        """The ids of the data objects that it writes, quarantines last."""
        return [*self.declared_outputs, *self.quarantine_ids]

    @property
    def declared_outputs(self) -> list[str]:
        """The ids of the outputs that its own settings name, which leaves out quarantines."""
        return self._ids("output")

    def with_quarantines(self, ids: Iterable[str]) -> Self:
        """A copy of this action that also writes these quarantines."""
        return self.model_copy(update={"quarantine_ids": tuple(dict.fromkeys(ids))})

    def _ids(self, side: str) -> list[str]:
        if one := self.optional_setting(f"{side}_id", str):
            return [one]
        return list(self.optional_setting(f"{side}_ids", tuple) or ())
