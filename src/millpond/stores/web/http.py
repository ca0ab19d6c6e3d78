"""HTTP with retries, in which credentials go only to the host that they were given for."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path

import httpx

from millpond.diagnostics import Origin, RunError

MAX_REDIRECTS = 20
MAX_WAIT_SECONDS = 120
_PASSING_FAULTS = {408, 429, 500, 502, 503, 504}


@dataclass
class HttpSession:
    client: httpx.Client
    home: httpx.URL
    private_headers: Mapping[str, str]
    follow_redirects: bool
    retries: int
    first_wait: float
    origin: Origin | None

    def download(self, url: httpx.URL, target: Path) -> httpx.URL:
        """Streams to a file, and gives the address that answered."""
        for attempt in range(self.retries + 1):
            wait = self.first_wait * 2**attempt
            try:
                response = self._get(url, target)
            except httpx.RequestError as error:
                failure = _cause(error)
                if isinstance(error, httpx.UnsupportedProtocol | httpx.LocalProtocolError):
                    break
            else:
                if response.is_success:
                    return response.url
                failure, wait = _status(response), max(wait, _retry_after(response))
                if response.status_code not in _PASSING_FAULTS:
                    break
            if attempt < self.retries:
                time.sleep(min(wait, MAX_WAIT_SECONDS))
        tries = f" ({attempt + 1} tries)" if attempt else ""
        raise RunError(f"GET {url} failed: {failure}{tries}", self.origin)

    def _get(self, url: httpx.URL, target: Path) -> httpx.Response:
        for _ in range(MAX_REDIRECTS + 1):
            with self.client.stream("GET", url, headers=self._headers(url)) as response:
                if response.next_request is None:
                    if response.is_success:
                        with target.open("wb") as file:
                            file.writelines(response.iter_bytes())
                    return response
            if not self.follow_redirects:
                message = f"GET {url} was redirected to {response.next_request.url.copy_with(query=None)}"
                raise RunError(message, self.origin, "set followRedirects = true, or use that address")
            url = response.next_request.url
        raise RunError(f"GET {self.home} was redirected more than {MAX_REDIRECTS} times", self.origin)

    def upload(self, method: str, url: httpx.URL, source: Path, content_type: str) -> None:
        """Never repeated: the server may have acted on a request whose answer was lost."""
        headers = {"Content-Type": content_type, **self._headers(url)}
        try:
            with source.open("rb") as content:
                response = self.client.request(method, url, content=content, headers=headers)
        except httpx.RequestError as error:
            raise RunError(f"{method} {url} failed: {_cause(error)}", self.origin) from error
        if not response.is_success:
            raise RunError(f"{method} {url} failed: {_status(response)}", self.origin)

    def _headers(self, url: httpx.URL) -> Mapping[str, str]:
        home = self.home
        is_upgrade = (home.scheme, url.scheme, home.port, url.port) == ("http", "https", None, None)
        is_home = url.host == home.host and ((url.scheme, url.port) == (home.scheme, home.port) or is_upgrade)
        self.client.cookies.clear()  # Cookies ignore ports, so one could reach another server.
        return self.private_headers if is_home else {}


def _status(response: httpx.Response) -> str:
    return f"the server answered {response.status_code} {response.reason_phrase}".rstrip()


def _cause(error: httpx.RequestError) -> str:
    if isinstance(error, httpx.LocalProtocolError):  # Its text would quote the header.
        return "a header holds a character that HTTP does not allow"
    return "it timed out" if isinstance(error, httpx.TimeoutException) else str(error) or type(error).__name__


def _retry_after(response: httpx.Response) -> float:
    """The header holds seconds or a date."""
    value = response.headers.get("Retry-After", "0")
    try:
        return int(value) if value.isdigit() else (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return 0
