"""The public keys that an identity provider publishes as a JSON Web Key Set (RFC 7517)."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator
from ipaddress import ip_address
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from millpond.diagnostics import Origin, RunError, import_extra

LEAST_RSA_BITS = 2048
NEEDS_AUDIENCE = "'jwksUrl' needs an 'issuer' and an 'audience', as a provider signs other applications' tokens too"
_FRESH_SECONDS = 300
_PAUSE_SECONDS = 30
"""Between two fetches, so that tokens with made-up key ids cannot flood the provider."""
_STALE_SECONDS = 3600
_TIMEOUT_SECONDS = 5
_MAX_BYTES = 2**20
_FAMILIES = {"RSA": ("RS", "PS"), "EC": ("ES",)}
"""A published secret would let anybody sign, so there is none for HS."""


class KeysUnavailableError(Exception):
    """The provider has been out of reach for too long to trust the keys that it last gave."""


class _PublishedKey(NamedTuple):
    id: Any
    algorithm: str
    key: Any


def address_problem(url: str) -> str | None:
    """Whoever can change the keys on their way can sign any token."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "'jwksUrl' is not a URL"
    if parts.hostname and (parts.scheme == "https" or (parts.scheme == "http" and _is_loopback(parts.hostname))):
        return None
    return "'jwksUrl' must start with https://, unless it is on this machine"


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class KeySet:
    """The keys that were last fetched from an identity provider."""

    def __init__(self, url: str, algorithm: str | None, origin: Origin | None) -> None:
        """Fetches the keys, so that a wrong address stops the server from starting."""
        import asyncio  # `check` imports this module, and needs no event loop.

        self._url = url
        self._algorithm = algorithm
        self._origin = origin
        self._lock = asyncio.Lock()
        self._keys = self._fetch()
        self._fetched = monotonic()
        self._tried = self._fetched

    async def update_for(self, key_id: str | None) -> None:
        """Fetches the keys again if they are old, or if none of them has this `kid`."""
        is_known = bool(self.with_id(key_id))
        age = monotonic() - self._fetched
        # Callers with a known key do not queue behind a fetch that another has begun.
        if not is_known or age > _STALE_SECONDS or (age > _FRESH_SECONDS and not self._lock.locked()):
            await self._refresh()
        if monotonic() - self._fetched > _STALE_SECONDS:
            raise KeysUnavailableError("tokens cannot be verified now; the server's log says why")

    def with_id(self, key_id: str | None) -> list[tuple[str, Any]]:
        """The keys that may have signed a token with this `kid`, each after its algorithm."""
        return [(key.algorithm, key.key) for key in self._keys if key_id is None or key.id in (key_id, None)]

    async def _refresh(self) -> None:
        import asyncio

        async with self._lock:
            if monotonic() - self._tried < _PAUSE_SECONDS:
                return
            self._tried = monotonic()
            try:
                self._keys = await asyncio.to_thread(self._fetch, may_be_empty=True)
                self._fetched = monotonic()
            except RunError as error:
                logging.getLogger(__name__).error("%s", error)

    def _fetch(self, may_be_empty: bool = False) -> list[_PublishedKey]:
        """A provider that withdraws all of its keys leaves an empty set, and then no token is taken."""
        try:
            members = json.loads(self._download())["keys"]
        except (ValueError, TypeError, KeyError, RecursionError):
            members = None
        if not isinstance(members, list):
            raise self._error("the reply is not JSON with a list of 'keys'")
        keys = [key for member in members if isinstance(member, dict) for key in self._usable(member)]
        if not keys and not may_be_empty:
            raise self._error(f"it has no public signing key for {self._algorithm or 'RS, PS or ES'}")
        return keys

    def _download(self) -> bytes:
        import httpx

        body = bytearray()
        deadline = monotonic() + _TIMEOUT_SECONDS
        is_remote = not _is_loopback(urlsplit(self._url).hostname or "")
        try:
            with httpx.stream("GET", self._url, timeout=_TIMEOUT_SECONDS, trust_env=is_remote) as response:
                if response.status_code != 200:
                    raise self._error(f"the reply has the status {response.status_code}")
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > _MAX_BYTES or monotonic() > deadline:
                        raise self._error(f"the reply is over 1 MiB, or takes over {_TIMEOUT_SECONDS} s")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise self._error(str(error) or type(error).__name__) from None
        return bytes(body)

    def _usable(self, member: dict[str, Any]) -> Iterator[_PublishedKey]:
        """A set may also hold keys for encryption, or of kinds that we lack, which RFC 7517 says to pass over."""
        jwt = import_extra("jwt", extra="serve")
        try:
            if member.get("use", "sig") != "sig" or "verify" not in member.get("key_ops", ["verify"]) or "d" in member:
                return
            key = jwt.PyJWK(member, member.get("alg") or self._algorithm)
        except (jwt.PyJWTError, ValueError, TypeError, KeyError):
            return
        algorithm = key.algorithm_name
        if algorithm[:2] not in _FAMILIES.get(key.key_type, ()) or self._algorithm not in (None, algorithm):
            return
        if key.key_type != "RSA" or key.key.key_size >= LEAST_RSA_BITS:
            yield _PublishedKey(key.key_id, algorithm, key.key)

    def _error(self, cause: str) -> RunError:
        return RunError(f"cannot get keys from 'jwksUrl': {cause}", self._origin)
