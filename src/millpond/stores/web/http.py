"""HTTP with retries and a rate limit, in which credentials go only to the host that they were given for."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from pathlib import Path
from typing import BinaryIO, Protocol
from urllib.parse import quote, unquote

import httpx

from millpond.diagnostics import Origin, RunError
from millpond.model import Secrets
from millpond.stores.web.network import Proxy, Timeouts

MAX_REDIRECTS = 20
MAX_WAIT_SECONDS = 120
_PASSING_FAULTS = {408, 429, 500, 502, 503, 504}
_MAY_HAVE_ACTED = {302, 303, 502, 504}
"""A redirect to a result, and a gateway that has got no answer."""
_BEFORE_SENDING = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.UnsupportedProtocol)
_BAD_HEADER = "a header holds a character that HTTP does not allow"


class TokenSource(Protocol):
    """A source of credentials that expire."""

    def headers(self) -> Mapping[str, str]:
        """Those that sign a request in now."""

    def discard(self) -> None:
        """Forgets a token that the server has refused."""


class StatusError(RunError):
    """A server has answered with an error."""

    def __init__(self, message: str, origin: Origin | None, response: httpx.Response) -> None:
        super().__init__(message, origin)
        self.response = response


class NotTakenError(RunError):
    """A request has not reached its server, or the server has said that it failed."""


@contextmanager
def open_client(timeouts: Timeouts, proxy: Proxy | None, secrets: Secrets) -> Iterator[httpx.Client]:
    through = None
    if proxy:
        password = secrets.reveal(proxy.password) if proxy.password else ""
        login = (secrets.reveal(proxy.user), password) if proxy.user else None
        through = httpx.Proxy(f"http://{proxy.host}:{proxy.port}", auth=login)
    timeout = httpx.Timeout(timeouts.read_timeout_ms / 1000, connect=timeouts.connection_timeout_ms / 1000)
    with httpx.Client(timeout=timeout, proxy=through) as client:
        yield client


@dataclass
class HttpSession:
    """The requests to one service."""

    client: httpx.Client
    home: httpx.URL
    origin: Origin | None
    private_headers: Mapping[str, str] = field(default_factory=dict)
    private_parameters: Mapping[str, str] = field(default_factory=dict)
    tokens: TokenSource | None = None
    follow_redirects: bool = False
    retries: int = 3
    first_wait: float = 0.5
    interval: float = 0
    """The least number of seconds from the start of one request to the next."""
    _next_start: float = 0

    def download(self, url: httpx.URL, target: BinaryIO, most_bytes: int | None = None) -> httpx.Response:
        """Streams a body into a file, and gives the answer that it came with."""
        return self._with_retries("GET", url, partial(self._get, url, target, most_bytes))

    def call(
        self, method: str, url: httpx.URL, *, form: Mapping[str, str] | None = None, json: object = None
    ) -> httpx.Response:
        """A small request that does no harm if it is repeated."""

        def send() -> httpx.Response:
            address, headers = self._prepare(url)
            return self.client.request(method, address, data=form, json=json, headers=headers)

        return self._with_retries(method, url, send)

    def upload(self, method: str, url: httpx.URL, source: Path, own_headers: Mapping[str, str]) -> None:
        """Not repeated after a fault: the server may have acted on a request whose answer was lost."""

        def send() -> httpx.Response:
            address, headers = self._prepare(url)
            with source.open("rb") as content:
                return self.client.request(method, address, content=content, headers={**own_headers, **headers})

        try:
            response = self._signed_in(send)
        except httpx.RequestError as error:
            kind = NotTakenError if isinstance(error, _BEFORE_SENDING) else RunError
            raise kind(f"{method} {url} failed: {_cause(error)}", self.origin) from error
        except RunError as error:  # It could not sign in.
            raise NotTakenError(error.diagnostics) from error
        if not response.is_success:
            kind = RunError if response.status_code in _MAY_HAVE_ACTED else NotTakenError
            raise kind(f"{method} {url} failed: {_status(response)}", self.origin)

    def _with_retries(self, method: str, url: httpx.URL, send: Callable[[], httpx.Response]) -> httpx.Response:
        for attempt in range(self.retries + 1):
            wait = self.first_wait * 2**attempt
            response = None
            try:
                response = self._signed_in(send)
            except httpx.RequestError as error:
                failure = _cause(error)
                if isinstance(error, httpx.UnsupportedProtocol | httpx.LocalProtocolError):
                    break
            else:
                if response.is_success:
                    return response
                failure = _status(response)
                wait = max(wait, _retry_after(response))
                if response.status_code not in _PASSING_FAULTS:
                    break
            if attempt < self.retries:
                time.sleep(min(wait, MAX_WAIT_SECONDS))
        tries = f" ({attempt + 1} tries)" if attempt else ""
        message = f"{method} {url} failed: {failure}{tries}"
        if response is None:
            raise RunError(message, self.origin)
        raise StatusError(message, self.origin, response)

    def _signed_in(self, send: Callable[[], httpx.Response]) -> httpx.Response:
        """A token can be withdrawn before its time, so a refused one is replaced once."""
        response = send()
        if response.status_code == httpx.codes.UNAUTHORIZED and self.tokens and self._is_home(response.url):
            self.tokens.discard()
            return send()
        return response

    def _get(self, url: httpx.URL, target: BinaryIO, most_bytes: int | None) -> httpx.Response:
        for _ in range(MAX_REDIRECTS + 1):
            address, headers = self._prepare(url)
            with self.client.stream("GET", address, headers=headers) as response:
                if response.next_request is None:
                    if response.is_success:
                        self._copy(response, target, most_bytes)
                    return response
            if not self.follow_redirects:
                message = f"GET {url} was redirected to {response.next_request.url.copy_with(query=None)}"
                raise RunError(message, self.origin, "set followRedirects = true, or use that address")
            url = response.next_request.url
        raise RunError(f"GET {self.home} was redirected more than {MAX_REDIRECTS} times", self.origin)

    def _copy(self, response: httpx.Response, target: BinaryIO, most_bytes: int | None) -> None:
        target.seek(0)
        target.truncate()
        for piece in response.iter_bytes():
            target.write(piece)
            if most_bytes and target.tell() > most_bytes:
                message = f"GET {response.url} gave more than {most_bytes // 2**20} MiB"
                raise RunError(message, self.origin, "ask for smaller pages, or download it with a FileTransferAction")

    def _prepare(self, url: httpx.URL) -> tuple[httpx.URL, Mapping[str, str]]:
        """Waits for the next request's turn, and gives its address and its headers."""
        if (wait := self._next_start - time.monotonic()) > 0:
            time.sleep(wait)
        self.client.cookies.clear()  # Cookies ignore ports, so one could reach another server.
        headers: dict[str, str] = {}
        if self._is_home(url):
            url = with_parameters(url, self.private_parameters)
            headers = {**self.private_headers, **(self.tokens.headers() if self.tokens else {})}
        if not all(f"{name}{value}".isascii() for name, value in headers.items()):
            raise RunError(_BAD_HEADER, self.origin)
        self._next_start = time.monotonic() + self.interval
        return url, headers

    def _is_home(self, url: httpx.URL) -> bool:
        home = self.home
        is_upgrade = (home.scheme, url.scheme, home.port, url.port) == ("http", "https", None, None)
        return url.host == home.host and ((url.scheme, url.port) == (home.scheme, home.port) or is_upgrade)


def with_parameters(url: httpx.URL, parameters: Mapping[str, object]) -> httpx.URL:
    """Sets query parameters. The others keep their spelling, which a signature or a server may depend on."""
    if not parameters:
        return url
    pairs = filter(None, url.query.decode().split("&"))
    kept = [pair for pair in pairs if unquote(pair.partition("=")[0]) not in parameters]
    added = (f"{quote(name, safe='$[]')}={quote(str(value), safe='')}" for name, value in parameters.items())
    return url.copy_with(query="&".join([*kept, *added]).encode())


def server_time(response: httpx.Response) -> datetime:
    """The server's own clock, or ours if it does not tell."""
    try:
        return parsedate_to_datetime(response.headers.get("Date", "")).replace(tzinfo=UTC)
    except ValueError:
        return datetime.now(UTC)


def _status(response: httpx.Response) -> str:
    return f"the server answered {response.status_code} {response.reason_phrase}".rstrip()


def _cause(error: httpx.RequestError) -> str:
    if isinstance(error, httpx.LocalProtocolError):  # Its text would quote the header.
        return _BAD_HEADER
    return "it timed out" if isinstance(error, httpx.TimeoutException) else str(error) or type(error).__name__


def _retry_after(response: httpx.Response) -> float:
    """The header holds seconds or a date."""
    value = response.headers.get("Retry-After", "0")
    try:
        return int(value) if value.isdigit() else (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return 0
