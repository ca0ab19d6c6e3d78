"""Settings for how a web server is reached."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import urlsplit

from pydantic import PositiveInt

from millpond.diagnostics import Diagnostic
from millpond.model import Secret, Settings


class Timeouts(Settings):
    """How long to wait for a server."""

    connection_timeout_ms: PositiveInt = 10_000
    """For the connection."""
    read_timeout_ms: PositiveInt = 60_000
    """For each next piece of the answer."""


class Proxy(Settings):
    """An HTTP proxy."""

    host: str
    """Its host."""
    port: PositiveInt
    """Its port."""
    user: Secret | None = None
    """The user name, if it asks for one."""
    password: Secret | None = None
    """The password."""


def address_problems(block: Settings, field: str, url: str) -> Iterator[Diagnostic]:
    """Reports a setting that should be a web address and is none."""
    try:
        address = urlsplit(url)
        is_valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable():
        yield block.problem(field, "this is not a web address", "it starts with http:// or https://")
