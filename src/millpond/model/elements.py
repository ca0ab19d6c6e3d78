"""The three kinds of element that a project names: connections, data objects and actions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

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
    id: str
    origin: Origin | None


class Element(Typed):
    id: str = ""

    def references(self, *fields: str) -> Iterator[Reference]:
        """The ids that these settings hold, where the element has them."""
        for field in fields:
            value = self.__dict__.get(field)
            if isinstance(value, str):
                yield Reference(value, self.origin_of(field))
            else:
                yield from (Reference(id_, self.origin_of(field, index)) for index, id_ in enumerate(value or ()))


class Connection(Element):
    """Settings that several data objects share."""

    kind: ClassVar[str] = "connection"
    metadata: Metadata = Metadata.model_construct()


class DataObject(Element):
    """A place where data lives."""

    kind: ClassVar[str] = "data object"
    metadata: Metadata = Metadata.model_construct()

    def quarantines(self) -> list[Reference]:
        """The data objects that take its bad rows."""
        return []


class Action(Element):
    """Makes data objects from others."""

    kind: ClassVar[str] = "action"
    checks_rows: ClassVar[bool] = False
    """Whether it applies constraints and expectations."""
    metadata: ActionMetadata = ActionMetadata.model_construct()
    quarantine_ids: ClassVar[tuple[str, ...]] = ()
    """The quarantines that it fills. The pipeline gives its copy of an action those that its data objects name."""

    @property
    def inputs(self) -> list[str]:
        return self._ids("input")

    @property
    def outputs(self) -> list[str]:
        """All that it writes, quarantines last."""
        return [*self.declared_outputs, *self.quarantine_ids]

    @property
    def declared_outputs(self) -> list[str]:
        return self._ids("output")

    def _ids(self, side: str) -> list[str]:
        one = self.__dict__.get(f"{side}_id")
        return [one] if one else list(self.__dict__.get(f"{side}_ids", ()))
