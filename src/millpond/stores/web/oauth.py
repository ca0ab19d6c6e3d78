"""OAuth 2.0 with client credentials, as in section 4.4 of RFC 6749."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote_plus

from millpond.diagnostics import Diagnostic, RunError
from millpond.diagnostics.masking import remember_secret
from millpond.model import Secret, Secrets, Settings
from millpond.stores.auth import AuthMode, basic_header
from millpond.stores.web.network import Proxy, Timeouts, address_problems

if TYPE_CHECKING:
    from millpond.stores.web.http import HttpSession

_EARLY_SECONDS = 30
_ERROR_CODES = ("invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "invalid_scope")


class OAuthClient(Settings):
    """The credentials of an OAuth 2.0 client."""

    oauth_url: Secret
    """The address that gives out tokens."""
    client_id: Secret
    """The client's id."""
    client_secret: Secret
    """Its secret."""
    oauth_scope: Secret | None = None
    """The scopes to ask for, with blanks between them."""
    token_parameters: Mapping[str, Secret] = {}
    """More fields for the token request, such as `audience`."""
    client_authentication: Literal["Body", "Basic"] = "Body"
    """Whether the id and the secret are sent in the request's body, or in its `Authorization` header."""
    use_id_token: bool = False
    """Sign in with the answer's `id_token`, and not its `access_token`."""
    proxy: Proxy | None = None
    """A proxy for the token request; without it, that of the data object."""
    timeouts: Timeouts | None = None
    """How long to wait for a token; without it, as long as the data object does."""

    def problems(self) -> Iterator[Diagnostic]:
        if self.oauth_url.provider == "CLEAR":
            yield from address_problems(self, "oauth_url", self.oauth_url.name)


class OAuthMode(OAuthClient, AuthMode):
    """OAuth 2.0 with client credentials. A token is renewed shortly before it expires, and when it is refused."""


class OAuthTokens:
    """Fetches a client's tokens as they are needed, through a session with the server that gives them out."""

    def __init__(self, client: OAuthClient, secrets: Secrets, session: HttpSession) -> None:
        self._client = client
        self._secrets = secrets
        self._session = session
        self._token = ""
        self._good_until = -math.inf

    def headers(self) -> Mapping[str, str]:
        if time.monotonic() >= self._good_until:
            self._renew()
        return {"Authorization": f"Bearer {self._token}"}

    def discard(self) -> None:
        self._good_until = -math.inf

    def _renew(self) -> None:
        asked = time.monotonic()
        answer = self._request()
        key = "id_token" if self._client.use_id_token else "access_token"
        if not isinstance(token := answer.get(key), str) or not token:
            raise RunError(f"the answer of {self._session.home} holds no {key}", self._session.origin)
        remember_secret(token)
        self._token = token
        try:
            seconds = float(answer["expires_in"])
        except (KeyError, TypeError, ValueError):  # It is optional; the token then serves until it is refused.
            seconds = math.inf
        self._good_until = asked + seconds - min(_EARLY_SECONDS, seconds / 2)

    def _request(self) -> Mapping[str, Any]:
        from millpond.stores.web.http import StatusError

        client = self._client
        reveal = self._secrets.reveal
        form = {"grant_type": "client_credentials"}
        form |= {name: reveal(value, credential=value.is_reference) for name, value in client.token_parameters.items()}
        if client.oauth_scope:
            form["scope"] = reveal(client.oauth_scope, credential=False)
        id_ = reveal(client.client_id, credential=False)
        secret = reveal(client.client_secret)
        self._session.private_headers = {"Accept": "application/json"}
        if client.client_authentication == "Basic":
            self._session.private_headers |= basic_header(quote_plus(id_), quote_plus(secret))
        else:
            form |= {"client_id": id_, "client_secret": secret}
        try:
            answer = self._session.call("POST", self._session.home, form=form).json()
        except StatusError as error:
            codes = "".join(f" ({code})" for code in _ERROR_CODES if code in error.response.text)
            hint = "check clientId, clientSecret and oauthScope; some servers need clientAuthentication = Basic"
            raise RunError(f"no token: {error.diagnostics[0].message}{codes}", self._session.origin, hint) from None
        except ValueError:
            return {}
        return answer if isinstance(answer, dict) else {}
