"""What all data objects for JSON APIs declare."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple

from pydantic import Field as Setting

from millpond.diagnostics import Diagnostic
from millpond.model.durations import parse_duration
from millpond.sql.types import Schema
from millpond.stores.columns.schemas import lacking_providers, read_schema
from millpond.stores.setting_checks import missing_columns
from millpond.stores.store import Ability, Lake
from millpond.stores.web.base import WebStore
from millpond.stores.web.paging import Paging

if TYPE_CHECKING:
    from millpond.stores.web.cursor import Since


class ApiRequest(NamedTuple):
    """How to ask for a list of records, and how to find them in the answers."""

    parameters: Mapping[str, object]
    paging: Paging
    records_path: str | None
    may_lack_records: bool = False


class ApiSettings(WebStore):
    """A web service whose answers are records in JSON."""

    ignored_settings = "primary_key_ allow_shifting_pages incremental_look_back verify_passed_rows verify_every"
    schema_settings = "schema_"
    abilities: ClassVar[frozenset[Ability]] = frozenset({"read rows"})
    default_headers: ClassVar[Mapping[str, str]] = {"Accept": "application/json"}
    sends_ties: ClassVar[bool] = False
    """Whether it is known to send the records that have the very value which it is asked for."""

    schema_: str | None = Setting(default=None, alias="schema")
    """The fields to read and their types, as DDL or `PROVIDER#file`. Without it, they follow from each load."""
    primary_key_: tuple[str, ...] = Setting(default=(), alias="primaryKey")
    """The fields that tell records apart, by which an incremental load knows a changed one. The default is `id`."""
    allow_shifting_pages: bool = False
    """Do not make sure that offsets and numbered pages join up. A list that changes may then lose or repeat records."""
    incremental_look_back: Annotated[int, Setting(ge=0, le=10**9)] | None = None
    """How far back an incremental load looks for late records: in seconds for a time, else as a number of records.

    The default is 3600 for a time, and otherwise 1000.
    """
    verify_passed_rows: bool = True
    """Have incremental loads compare the whole list with what was loaded, to find records that were dated back."""
    verify_every: str = "0 seconds"
    """The time from one such comparison to the next, such as `7 days`. By default, each load makes it."""

    @property
    def primary_key(self) -> Sequence[str]:
        return self.primary_key_

    @property
    def verify_interval(self) -> timedelta:
        duration = parse_duration(self.verify_every)
        assert duration
        return duration.length

    @property
    @abstractmethod
    def cursor_path(self) -> str | None:
        """Where a record has the value that increments follow."""

    @abstractmethod
    def request(self, lake: Lake, since: Since) -> ApiRequest:
        """Asks for the records from a cursor's value on."""

    def can(self, ability: Ability) -> bool:
        return self.cursor_path is not None if ability == "read increments" else super().can(ability)

    def declared_schema(self, lake: Lake) -> Schema | None:
        return read_schema(self, "schema_", lake.pipeline)

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        if not parse_duration(self.verify_every) or self.verify_interval < timedelta():
            yield self.problem("verify_every", f"'{self.verify_every}' is no length of time", 'such as "7 days"')

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        if schema := self.declared_schema(lake):
            yield from missing_columns(self, "primary_key_", self.primary_key_, schema, "the key's field")

    def lacks(self) -> Iterator[Diagnostic]:
        yield from super().lacks()
        yield from lacking_providers(self, "schema_")
