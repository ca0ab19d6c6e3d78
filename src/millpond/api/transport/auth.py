"""Verifies callers' tokens."""

from __future__ import annotations

import binascii
import os
import re
from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from millpond.api.execution.inputs import Claims
from millpond.api.transport.jwks import LEAST_RSA_BITS, KeySet, address_problem
from millpond.diagnostics import Origin, ProjectError, Source, import_extra
from millpond.diagnostics.masking import remember_secret

Algorithm = Literal[
    "HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"
]
_VARIABLE = re.compile(r"\$\{\{?(\w+)\}\}?")


class UnauthorizedError(Exception):
    """A request whose token is missing or not valid."""


class Key(NamedTuple):
    """A key with which tokens are verified."""

    algorithm: str
    text: str
    """A secret or a public key in PEM."""
    origin: Origin | None
    is_base64: bool = False


class KeyAddress(NamedTuple):
    """Where a JSON Web Key Set is published."""

    url: str
    origin: Origin | None
    algorithm: str | None = None


@dataclass(frozen=True)
class Tokens:
    """The rules that a caller's token has to meet."""

    keys: Sequence[Key]
    issuers: Sequence[str] = ()
    audiences: Sequence[str] = ()
    leeway: float = 0
    address: KeyAddress | None = None


class Verifier:
    """Checks a token, and gives its claims."""

    def __init__(self, tokens: Tokens) -> None:
        self._jwt = import_extra("jwt", extra="serve")
        self._tokens = tokens
        self._keys = [(key.algorithm, self._loaded(key)) for key in tokens.keys]
        self._key_set = _key_set(tokens.address) if tokens.address else None

    def _loaded(self, key: Key) -> Any:
        material = _material(key)
        try:
            loaded = self._jwt.get_algorithm_by_name(key.algorithm).prepare_key(material)
        except (self._jwt.PyJWTError, ValueError, TypeError, NotImplementedError):
            raise ProjectError(f"this is no key for {key.algorithm}", without_text(key.origin)) from None
        if isinstance(loaded, bytes) and len(loaded) < (least := int(key.algorithm[2:]) // 8):
            raise ProjectError(f"a secret for {key.algorithm} needs at least {least} bytes", without_text(key.origin))
        if key.algorithm[0] in "RP" and loaded.key_size < LEAST_RSA_BITS:
            raise ProjectError(f"an RSA key needs at least {LEAST_RSA_BITS} bits", without_text(key.origin))
        return loaded.public_key() if hasattr(loaded, "public_key") else loaded

    async def current_claims(self, authorization: Any) -> Claims:
        """For a server: like `claims`, after fetching the published keys again where that is due."""
        if self._key_set:
            await self._key_set.update_for(self._key_id(_token(authorization)))
        return self.claims(authorization)

    def claims(self, authorization: Any) -> Claims:
        token = _token(authorization)
        keys = self._key_set.with_id(self._key_id(token)) if self._key_set else self._keys
        jwt = self._jwt
        tokens = self._tokens
        options = {"verify_aud": bool(tokens.audiences), "verify_sub": False, "verify_jti": False}
        expected = {"issuer": list(tokens.issuers) or None, "audience": list(tokens.audiences) or None}
        for algorithm, key in keys:
            try:
                return dict(jwt.decode(token, key, [algorithm], options, leeway=tokens.leeway, **expected))
            except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
                continue
            except jwt.PyJWTError as error:
                raise UnauthorizedError(f"the token is refused: {error}") from None
        raise UnauthorizedError("the token is refused: no configured key has signed it")

    def _key_id(self, token: str) -> Any:
        try:
            return self._jwt.get_unverified_header(token).get("kid")
        except self._jwt.PyJWTError as error:
            raise UnauthorizedError(f"the token is refused: {error}") from None

    def expiry(self, claims: Claims) -> float | None:
        return float(claims["exp"]) + self._tokens.leeway if "exp" in claims else None


def without_text(origin: Origin | None) -> Origin | None:
    """The place of a key, with nothing of its line to show."""
    if not origin:
        return None
    return Source(origin.file, "\n" * (origin.line - 1)).origin_of_line(origin.line)


def _token(authorization: Any) -> str:
    scheme, _, token = str(authorization or "").strip().partition(" ")
    if scheme.lower() != "bearer" or not token.isascii():
        raise UnauthorizedError("send a token, as 'Authorization: Bearer TOKEN'")
    return token.strip()


def _key_set(address: KeyAddress) -> KeySet:
    url = _expanded(address.url, address.origin)
    if problem := address_problem(url):
        raise ProjectError(problem, address.origin)
    return KeySet(url, address.algorithm, address.origin)


def _expanded(text: str, origin: Origin | None) -> str:
    def value(match: re.Match[str]) -> str:
        if not (found := os.environ.get(match[1])):
            raise ProjectError(f"the environment variable {match[1]} is not set", origin)
        return found

    return _VARIABLE.sub(value, text)


def _material(key: Key) -> bytes:
    text = _expanded(key.text, key.origin) if key.is_base64 else key.text
    remember_secret(text)
    if not key.is_base64 or "-----BEGIN" in text:
        return text.encode()
    try:
        return b64decode(text.strip().rstrip("=") + "=" * (-len(text.strip().rstrip("=")) % 4), b"-_", validate=True)
    except (binascii.Error, ValueError):
        raise ProjectError("'buffer' must be the key in Base64", without_text(key.origin)) from None
