"""What all data objects that are web services share: how they connect, sign in and retry."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from pydantic import NonNegativeInt, PositiveFloat, ValidationInfo, field_validator

from millpond.diagnostics import Diagnostic, RunError
from millpond.model import Secret, Secrets
from millpond.stores.auth import AuthMode, BasicAuthMode
from millpond.stores.environment import without_secrets
from millpond.stores.store import Lake, Store
from millpond.stores.web.network import Proxy, Timeouts, address_problems
from millpond.stores.web.oauth import OAuthClient, OAuthTokens
from millpond.stores.web.request_parts import with_plain_filters

if TYPE_CHECKING:
    from millpond.stores.web.http import HttpSession


class WebStore(Store):
    """A data object that is reached over HTTP."""

    ignored_settings = "timeouts auth_mode follow_redirects proxy retries retry_wait_ms max_requests_per_second"
    reading_settings = "additional_headers query_parameters"
    can_be_replaced: ClassVar[bool] = False
    address_field: ClassVar[str] = "url"
    """The setting that holds its address."""
    default_headers: ClassVar[Mapping[str, str]] = {}

    additional_headers: Mapping[str, Secret | str] = {}
    """Headers to send. Like credentials, they go only to the service's own host."""
    query_parameters: Mapping[str, Secret | str] = {}
    """Added to the query of each request to that host, such as an API key or a filter."""
    timeouts: Timeouts = Timeouts.model_construct()
    """How long to wait."""
    auth_mode: AuthMode | None = None
    """How to sign in."""
    follow_redirects: bool = False
    """Whether a download follows redirects."""
    proxy: Proxy | None = None
    """A proxy to go through."""
    retries: NonNegativeInt = 3
    """How often a download is repeated after a lost connection, a timeout, or status 408, 429, 500, 502, 503 or 504."""
    retry_wait_ms: NonNegativeInt = 500
    """The first wait before a repeat. It doubles each time, and a longer `Retry-After` wins."""
    max_requests_per_second: PositiveFloat | None = None
    """A rate limit for each action that uses it. `0.5` is one request in two seconds."""

    @field_validator("additional_headers", "query_parameters")
    @classmethod
    def _count_filters(cls, values: Mapping[str, Secret | str], info: ValidationInfo) -> Mapping[str, Secret | str]:
        return with_plain_filters(values, are_headers=info.field_name == "additional_headers")

    @property
    def endpoint(self) -> str:
        """The address of its first request."""
        return str(getattr(self, self.address_field))

    @property
    def credentials(self) -> AuthMode | OAuthClient | None:
        return self.auth_mode

    @property
    def most_retries(self) -> int:
        return self.retries

    def address(self, lake: Lake) -> str:
        return without_secrets(self.endpoint)

    def problems(self) -> Iterator[Diagnostic]:
        return address_problems(self, self.address_field, self.endpoint)

    @contextmanager
    def session(self, secrets: Secrets) -> Iterator[HttpSession]:
        """Connections to the service, which sign in when they are first used."""
        import httpx

        from millpond.stores.web.http import HttpSession, open_client

        try:
            with ExitStack() as stack:
                home = httpx.URL(self.endpoint)
                client = stack.enter_context(open_client(self.timeouts, self.proxy, secrets))
                client.headers.update(self.default_headers)
                plain = HttpSession(
                    client,
                    home.copy_with(userinfo=b""),
                    self.origin_of(self.address_field),
                    retries=self.most_retries,
                    first_wait=self.retry_wait_ms / 1000,
                )
                session = replace(
                    plain,
                    private_headers=_revealed(self.additional_headers, secrets),
                    private_parameters=_revealed(self.query_parameters, secrets),
                    follow_redirects=self.follow_redirects,
                    interval=1 / self.max_requests_per_second if self.max_requests_per_second else 0,
                )
                auth = self.credentials
                if home.userinfo and not auth:
                    auth = BasicAuthMode(user=Secret(home.username), password=Secret(home.password))
                if isinstance(auth, OAuthClient):
                    if auth.timeouts or auth.proxy:
                        own = open_client(auth.timeouts or self.timeouts, auth.proxy or self.proxy, secrets)
                        client = stack.enter_context(own)
                    issuer = httpx.URL(secrets.reveal(auth.oauth_url, credential=False))
                    with_issuer = replace(plain, client=client, home=issuer, origin=auth.origin_of("oauth_url"))
                    session.tokens = OAuthTokens(auth, secrets, with_issuer)
                elif auth:
                    session.private_headers = {**session.private_headers, **auth.headers(secrets)}
                yield session
        except (httpx.InvalidURL, UnicodeError) as error:
            raise RunError(f"'{self.id}' was given a link that is no address: {error}", self.origin) from error


def _revealed(values: Mapping[str, Secret | str], secrets: Secrets) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else secrets.reveal(value, credential=value.is_reference)
        for name, value in values.items()
    }
