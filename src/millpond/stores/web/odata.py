"""An entity set of an OData 4 service."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import NonNegativeInt, PositiveInt

from millpond.diagnostics import Diagnostic
from millpond.stores.auth import AuthMode
from millpond.stores.setting_checks import missing_columns
from millpond.stores.store import Lake
from millpond.stores.web.api import ApiStore
from millpond.stores.web.api_settings import ApiRequest
from millpond.stores.web.oauth import OAuthClient
from millpond.stores.web.paging import Paging

if TYPE_CHECKING:
    from millpond.stores.web.cursor import Since

_BY_NEXT_LINK = Paging.model_construct(by="Link", path="@odata.nextLink")


class ODataAuthorization(OAuthClient):
    """The settings of an OAuthMode, whose `type` may be left out."""

    type: Literal["OAuthMode"] = "OAuthMode"
    """Always OAuthMode."""


class ODataDataObject(ApiStore):
    """An entity set of an OData 4 service, from all of its pages, which any action reads as rows."""

    ignored_settings = "base_url table_name authorization n_retry response_buffer_setup"
    address_field: ClassVar[str] = "base_url"
    sends_ties: ClassVar[bool] = True

    base_url: str
    """The service's root, such as `https://example.org/api/data/v9.2/`."""
    table_name: str
    """The entity set."""
    source_filters: str | None = None
    """A condition in OData's syntax, sent as `$filter`."""
    incremental_output_expr: str | None = None
    """A property that rises with every change, for DataObjectStateIncrementalMode: a time, a date or a number."""
    max_record_count: PositiveInt | None = None
    """The most records to read in one load. An incremental load then takes the oldest ones first."""
    authorization: ODataAuthorization | None = None
    """An older way to write `authMode`."""
    n_retry: NonNegativeInt | None = None
    """Another name for `retries`."""
    response_buffer_setup: Any = None
    """Accepted; pages always go to a temporary file."""

    @property
    def endpoint(self) -> str:
        root, mark, query = self.base_url.partition("?")
        return f"{root.rstrip('/')}/{self.table_name.lstrip('/')}{mark}{query}"

    @property
    def credentials(self) -> AuthMode | OAuthClient | None:
        return self.auth_mode or self.authorization

    @property
    def most_retries(self) -> int:
        return self.retries if self.n_retry is None else self.n_retry

    @property
    def cursor_path(self) -> str | None:
        return self.incremental_output_expr

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        if self.auth_mode and self.authorization:
            yield self.problem("authorization", "authorization and authMode exclude each other", "keep authMode")

    def check(self, lake: Lake) -> Iterator[Diagnostic]:
        yield from super().check(lake)
        if self.cursor_path and (schema := self.declared_schema(lake)):
            yield from missing_columns(self, "incremental_output_expr", [self.cursor_path], schema, "the property")

    def request(self, lake: Lake, since: Since) -> ApiRequest:
        parameters: dict[str, object] = {}
        if schema := self.declared_schema(lake):
            # Annotations, such as `@odata.etag`, come unasked and cannot be selected.
            parameters["$select"] = ",".join(name for name in schema.names if "@" not in name)
        filters = [f"({self.source_filters})"] if self.source_filters else []
        if (value := since.value) is not None:
            is_text = value.isalnum() and not value.isdecimal()
            literal = f"'{value}'" if is_text else value
            filters.append(f"{self.cursor_path} {'gt' if since.is_floor else 'ge'} {literal}")
        if filters:
            parameters["$filter"] = " and ".join(filters)
        if self.max_record_count and not since.ignores_limit:
            parameters["$top"] = self.max_record_count + since.repeats
            if self.cursor_path:
                parameters["$orderby"] = self.cursor_path
        return ApiRequest(parameters, _BY_NEXT_LINK, "value")
