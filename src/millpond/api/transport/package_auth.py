"""Reads from a script's package who may call the API."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from millpond.api.transport.auth import Algorithm, Key, KeyAddress, Tokens, without_text
from millpond.api.transport.jwks import NEEDS_AUDIENCE
from millpond.diagnostics import ProjectError, suggest
from millpond.sqrl.packages import Package

_ALGORITHMS = get_args(Algorithm)
_VERTX = ("engines", "vertx")
_JWT = (*_VERTX, "config", "jwtAuth")
_KINDS = ("authKind", "enabledAuth")
_GUARDING = re.compile(r"(?i)auth|jwt|jwk|oidc|ssl|tls|cert|secur|^(keystore|truststore)")
_FOR_SIGNING = ("algorithm", "expiresInSeconds", "expiresInMinutes", "noTimestamp")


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
    given = _block(package, _JWT, package.get(*_JWT, default={}), ("pubSecKeys", "jwksUrl", "jwtOptions"))
    known = ("issuer", "issuers", "audience", "leeway", *_FOR_SIGNING)
    options = _block(package, (*_JWT, "jwtOptions"), given.get("jwtOptions", {}), known)
    if not re.fullmatch("[0-9]{1,9}", leeway := str(options.get("leeway", 0))):
        raise _error(package, (*_JWT, "jwtOptions", "leeway"), "'leeway' must be a number of seconds")
    issuers = [*_listed(options.get("issuer")), *_listed(options.get("issuers"))]
    audiences = _listed(options.get("audience"))
    if "jwksUrl" not in given:
        return Tokens(list(_keys(package, given.get("pubSecKeys"))), issuers, audiences, int(leeway))
    path = (*_JWT, "jwksUrl")
    if "pubSecKeys" in given:
        raise _error(package, path, "give either 'pubSecKeys' or 'jwksUrl'")
    if not (issuers and audiences):
        raise _error(package, path, NEEDS_AUDIENCE, "add them to jwtOptions")
    return Tokens([], issuers, audiences, int(leeway), KeyAddress(str(given["jwksUrl"]), package.origin(*path)))


def _keys(package: Package, given: Any) -> Iterator[Key]:
    path = (*_JWT, "pubSecKeys")
    if not given or not isinstance(given, list):
        raise _error(package, path, "JWT needs a list of keys in engines.vertx.config.jwtAuth.pubSecKeys, or a jwksUrl")
    for key in (_block(package, path, item, ("algorithm", "buffer", "id")) for item in given):
        if key.get("algorithm") not in _ALGORITHMS or not key.get("buffer"):
            raise _error(package, path, f"a key needs a 'buffer', and an 'algorithm' of {', '.join(_ALGORITHMS)}")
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
    return _error(package, path, message, hint or "use jwtAuth, or leave this to a proxy and remove it")


def _error(package: Package, path: tuple[str, ...], message: str, hint: str | None = None) -> ProjectError:
    origin = next(filter(None, (package.origin(*path[:end]) for end in range(len(path), 0, -1))), None)
    return ProjectError(message, without_text(origin) if origin and "buffer" in origin.line_text else origin, hint)
