"""Who may call: the settings for tokens, and their verification."""

from __future__ import annotations

import binascii
import os
import re
from base64 import b64decode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from millpond.api.inputs import Claims
from millpond.diagnostics import Origin, ProjectError, Source, import_extra, suggest
from millpond.diagnostics.masking import remember_secret
from millpond.sqrl.packages import Package

ALGORITHMS = (
    "HS256",
    "HS384",
    "HS512",
    "RS256",
    "RS384",
    "RS512",
    "PS256",
    "PS384",
    "PS512",
    "ES256",
    "ES384",
    "ES512",
)
_VERTX = ("engines", "vertx")
_JWT = (*_VERTX, "config", "jwtAuth")
_KINDS = ("authKind", "enabledAuth")
_GUARDING = re.compile(r"(?i)auth|jwt|jwk|oidc|ssl|tls|cert|secur|^(keystore|truststore)")
_FOR_SIGNING = ("algorithm", "expiresInSeconds", "expiresInMinutes", "noTimestamp")
_VARIABLE = re.compile(r"\$\{\{?(\w+)\}\}?")
_LEAST_RSA_BITS = 2048


class UnauthorizedError(Exception):
    pass


class Key(NamedTuple):
    algorithm: str
    text: str
    """A secret or a public key in PEM."""
    origin: Origin | None
    is_base64: bool = False


@dataclass(frozen=True)
class Tokens:
    keys: Sequence[Key]
    issuers: Sequence[str] = ()
    audiences: Sequence[str] = ()
    leeway: float = 0


class Verifier:
    def __init__(self, tokens: Tokens) -> None:
        self._jwt, self._tokens = import_extra("jwt", extra="serve"), tokens
        self._keys = [(key.algorithm, self._loaded(key)) for key in tokens.keys]

    def _loaded(self, key: Key) -> Any:
        material = _material(key)
        try:
            loaded = self._jwt.get_algorithm_by_name(key.algorithm).prepare_key(material)
        except (self._jwt.PyJWTError, ValueError, TypeError, NotImplementedError):
            raise ProjectError(f"this is no key for {key.algorithm}", _without_text(key.origin)) from None
        if isinstance(loaded, bytes) and len(loaded) < (least := int(key.algorithm[2:]) // 8):
            raise ProjectError(f"a secret for {key.algorithm} needs at least {least} bytes", _without_text(key.origin))
        if key.algorithm[0] in "RP" and loaded.key_size < _LEAST_RSA_BITS:
            raise ProjectError(f"an RSA key needs at least {_LEAST_RSA_BITS} bits", _without_text(key.origin))
        return loaded.public_key() if hasattr(loaded, "public_key") else loaded

    def claims(self, authorization: Any) -> Claims:
        scheme, _, token = str(authorization or "").strip().partition(" ")
        if scheme.lower() != "bearer" or not token.isascii():
            raise UnauthorizedError("send a token, as 'Authorization: Bearer TOKEN'")
        jwt, tokens = self._jwt, self._tokens
        options = {"verify_aud": bool(tokens.audiences), "verify_sub": False, "verify_jti": False}
        expected = {"issuer": list(tokens.issuers) or None, "audience": list(tokens.audiences) or None}
        for algorithm, key in self._keys:
            try:
                return dict(jwt.decode(token.strip(), key, [algorithm], options, leeway=tokens.leeway, **expected))
            except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
                continue
            except jwt.PyJWTError as error:
                raise UnauthorizedError(f"the token is refused: {error}") from None
        raise UnauthorizedError("the token is refused: no configured key has signed it")

    def expiry(self, claims: Claims) -> float | None:
        return float(claims["exp"]) + self._tokens.leeway if "exp" in claims else None


def _without_text(origin: Origin | None) -> Origin | None:
    """The place of a key, with nothing of its line to show."""
    if not origin:
        return None
    return Source(origin.file, "\n" * (origin.line - 1)).origin_of_line(origin.line)


def _material(key: Key) -> bytes:
    def value(match: re.Match[str]) -> str:
        if not (found := os.environ.get(match[1])):
            raise ProjectError(f"the environment variable {match[1]} is not set", key.origin)
        return found

    text = _VARIABLE.sub(value, key.text) if key.is_base64 else key.text
    remember_secret(text)
    if not key.is_base64 or "-----BEGIN" in text:
        return text.encode()
    try:
        return b64decode(text.strip().rstrip("=") + "=" * (-len(text.strip().rstrip("=")) % 4), b"-_", validate=True)
    except (binascii.Error, ValueError):
        raise ProjectError("'buffer' must be the key in Base64", _without_text(key.origin)) from None


def tokens_of(package: Package) -> Tokens | None:
    """Raises for any setting that would guard DataSQRL's server and would not guard ours."""
    for path in _other_guards(package.get(*_VERTX, default={}), _VERTX):
        raise _unsupported(package, path)
    is_asked = False
    for name in _KINDS:
        for kind in _listed(package.get(*_VERTX, name)):
            if kind.upper() not in ("JWT", "NONE"):
                raise _error(package, (*_VERTX, name), f"the kind of authentication '{kind}' is not supported")
            is_asked |= kind.upper() == "JWT"
    if not is_asked and package.get(*_JWT) is None:
        return None
    given = _block(package, _JWT, package.get(*_JWT, default={}), ("pubSecKeys", "jwtOptions"))
    known = ("issuer", "issuers", "audience", "leeway", *_FOR_SIGNING)
    options = _block(package, (*_JWT, "jwtOptions"), given.get("jwtOptions", {}), known)
    if not re.fullmatch("[0-9]{1,9}", leeway := str(options.get("leeway", 0))):
        raise _error(package, (*_JWT, "jwtOptions", "leeway"), "'leeway' must be a number of seconds")
    issuers = [*_listed(options.get("issuer")), *_listed(options.get("issuers"))]
    return Tokens(list(_keys(package, given.get("pubSecKeys"))), issuers, _listed(options.get("audience")), int(leeway))


def _keys(package: Package, given: Any) -> Iterator[Key]:
    path = (*_JWT, "pubSecKeys")
    if not given or not isinstance(given, list):
        raise _error(package, path, "JWT needs a list of keys in engines.vertx.config.jwtAuth.pubSecKeys")
    for key in (_block(package, path, item, ("algorithm", "buffer", "id")) for item in given):
        if key.get("algorithm") not in ALGORITHMS or not key.get("buffer"):
            raise _error(package, path, f"a key needs a 'buffer', and an 'algorithm' of {', '.join(ALGORITHMS)}")
        yield Key(key["algorithm"], str(key["buffer"]), package.origin(*path), is_base64=True)


def _other_guards(settings: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for name, value in settings.items() if isinstance(settings, dict) else ():
        if (inner := (*path, name)) == _JWT or (path == _VERTX and name in _KINDS) or name == "deployment":
            continue
        if _GUARDING.search(name) and value not in (None, False, "false", "", [], {}):
            yield inner
        elif not re.match("(?i)pg|kafka|pool", name):  # How their server reaches its own databases.
            yield from _other_guards(value, inner)


def _block(package: Package, path: tuple[str, ...], given: Any, known: Sequence[str]) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise _error(package, path, f"'{path[-1]}' must hold settings in {{ }}")
    for name in given.keys() - set(known):
        raise _unsupported(package, (*path, name), suggest(name, known))
    return given


def _listed(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list) else [value]) if item is not None]


def _unsupported(package: Package, path: tuple[str, ...], hint: str | None = None) -> ProjectError:
    message = f"'{'.'.join(path)}' is not supported, and the API is not served without it"
    return _error(package, path, message, hint or "use jwtAuth with pubSecKeys, or leave this to a proxy and remove it")


def _error(package: Package, path: tuple[str, ...], message: str, hint: str | None = None) -> ProjectError:
    origin = next(filter(None, (package.origin(*path[:end]) for end in range(len(path), 0, -1))), None)
    return ProjectError(message, _without_text(origin) if origin and "buffer" in origin.line_text else origin, hint)
