"""Ways to sign in to a server."""

from __future__ import annotations

from base64 import b64encode
from typing import ClassVar

from millpond.diagnostics import ProjectError
from millpond.diagnostics.masking import remember_secret
from millpond.model import Secret, Secrets, Typed


class AuthMode(Typed):
    """How to sign in."""

    kind: ClassVar[str] = "auth mode"

    def headers(self, secrets: Secrets) -> dict[str, str]:
        raise ProjectError(f"{self.type} does not work over HTTP", self.origin)


class BasicAuthMode(AuthMode):
    """A user name and a password."""

    user: Secret
    """The user name."""
    password: Secret
    """The password."""

    def credentials(self, secrets: Secrets) -> tuple[str, str]:
        return secrets.reveal(self.user, credential=False), secrets.reveal(self.password)

    def headers(self, secrets: Secrets) -> dict[str, str]:
        return basic_header(*self.credentials(secrets))


def basic_header(user: str, password: str) -> dict[str, str]:
    encoded = b64encode(f"{user}:{password}".encode()).decode()
    remember_secret(encoded)
    return {"Authorization": f"Basic {encoded}"}


class TokenAuthMode(AuthMode):
    """A token in the `Authorization` header."""

    token: Secret
    """The token."""
    token_type: str = "Bearer"
    """The word before it."""

    def headers(self, secrets: Secrets) -> dict[str, str]:
        return {"Authorization": f"{self.token_type} {secrets.reveal(self.token)}"}


class AuthHeaderMode(AuthMode):
    """A secret in a header of your choice."""

    header_name: str
    """The header's name."""
    secret: Secret
    """Its value."""

    def headers(self, secrets: Secrets) -> dict[str, str]:
        return {self.header_name: secrets.reveal(self.secret)}
