"""HTTP to a Hadoop service with simple authentication, and what its failures mean."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import httpx

from millpond.diagnostics import RunError

_TIMEOUT = httpx.Timeout(120, connect=10)


class NoAnswerError(RunError):
    """The request may have been carried out or not."""


class HadoopHttpClient:
    """The base of the clients for Oozie and WebHDFS. It sends requests, and turns their failures into errors."""

    service = ""
    setting = ""

    def __init__(self, url: str, user: str) -> None:
        self.url = url.rstrip("/")
        self.user = user
        self._http = httpx.Client(timeout=_TIMEOUT, headers={"X-XSRF-HEADER": "millpond"})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def send(self, method: str, url: str, params: dict[str, Any] | None = None, **options: Any) -> httpx.Response:
        """Sends once. Without `params`, the URL is one that the service handed out."""
        query = None if params is None else {**params, "user.name": self.user}
        try:
            response = self._http.request(method, url, params=query, **options)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol, httpx.InvalidURL) as error:
            place, hint = (url.partition("?")[0], None) if params is None else (self.url, f"check {self.setting}")
            raise RunError(f"cannot reach {self.service} at {place}: {error}", hint=hint) from error
        except httpx.RequestError as error:
            raise NoAnswerError(f"{self.service} gave no answer: {error or 'timed out'}") from error
        if "negotiate" in response.headers.get("www-authenticate", "").lower():
            raise RunError(f"{self.service} asks for Kerberos, and Millpond has only simple authentication")
        return response

    @contextmanager
    def reading_reply(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError) as error:
            raise NoAnswerError(
                f"{self.url} does not answer like {self.service}", hint=f"check {self.setting}"
            ) from error
