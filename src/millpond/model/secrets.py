"""Credentials, which stay references until the moment they are used."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from pydantic_core import CoreSchema, core_schema

from millpond.diagnostics import Diagnostic, MillpondError, Origin, RunError, suggest
from millpond.diagnostics.masking import MASK, remember_secret
from millpond.model.settings import Settings
from millpond.model.user_code import instance, load_user_object, user_errors

_REFERENCE = re.compile(r"###([^#]+)#(.*)###", re.DOTALL)
_BUILT_IN = ("CLEAR", "ENV", "FILE")


class Secret:
    """Literal text, or a reference of the form `###PROVIDER#name###`."""

    def __init__(self, text: str, origin: Origin | None = None) -> None:
        match = _REFERENCE.fullmatch(text)
        self.provider, self.name = match.groups() if match else ("CLEAR", text)
        self.is_reference = match is not None
        self.origin = origin

    def __repr__(self) -> str:
        return MASK if self.provider == "CLEAR" else f"###{self.provider}#{self.name}###"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda value: value if isinstance(value, Secret) else Secret(str(value)),
            json_schema_input_schema=core_schema.str_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(
                repr, return_schema=core_schema.str_schema()
            ),
        )


class SecretProvider(Protocol):
    """What a provider's class offers. It is created with its `options` as one dict."""

    def get_secret(self, name: str) -> str: ...


class SecretProviderSettings(Settings):
    """A source of secrets, written in Python."""

    class_name: str
    """The class, such as `vault.Vault` for class `Vault` in the project's `vault.py`."""
    options: Mapping[str, str] = {}
    """Passed to the class when it is created."""


class Secrets:
    """Resolves secrets on first use."""

    def __init__(self, root: Path, providers: Mapping[str, SecretProviderSettings], files: Path | None = None) -> None:
        """Providers' code is in `root`. Files of secrets are in `files`, which for a release is beside the data."""
        self._root = root
        self._files = files or root
        self._providers = providers
        self._created: dict[str, SecretProvider] = {}
        self._values: dict[tuple[str, str], str] = {}

    def problem(self, secret: Secret) -> Diagnostic | None:
        known = [*_BUILT_IN, *self._providers]
        if secret.provider not in known:
            hint = suggest(secret.provider, known, listing="known providers")
            return Diagnostic(f"unknown secret provider '{secret.provider}'", secret.origin, hint)
        if secret.provider == "FILE" and ";" not in secret.name:
            return Diagnostic("a FILE secret needs a file and a key", secret.origin, "write FILE#path;key")
        return None

    def reveal(self, secret: Secret, *, credential: bool = True) -> str:
        """The secret's value. A `credential` is from now on masked in every message; a user name need not be."""
        key = secret.provider, secret.name
        if key not in self._values:
            self._values[key] = self._fetch(secret)
        if credential:
            remember_secret(self._values[key])
        return self._values[key]

    def _fetch(self, secret: Secret) -> str:
        if secret.provider == "CLEAR":
            return secret.name
        if secret.provider == "ENV":
            if secret.name not in os.environ:
                raise RunError(f"the environment variable {secret.name} is not set", secret.origin)
            return os.environ[secret.name]
        if secret.provider == "FILE":
            file, _, key = secret.name.partition(";")
            return self._from_file(file, key, secret.origin)
        settings = self._providers[secret.provider]
        if settings.class_name == "io.smartdatalake.util.secrets.FileSecretProvider":
            return self._from_file(settings.options.get("file", ""), secret.name, secret.origin)
        with user_errors(self._root, f"secret provider '{secret.provider}'", secret.origin):
            if secret.provider not in self._created:
                create = load_user_object(self._root, settings.class_name, settings.origin_of("class_name"))
                self._created[secret.provider] = instance(create, settings.options)
            value = self._created[secret.provider].get_secret(secret.name)
        if not isinstance(value, str):
            raise MillpondError(f"secret provider '{secret.provider}' has no text for '{secret.name}'", secret.origin)
        return value

    def _from_file(self, file: str, key: str, origin: Origin | None) -> str:
        try:
            text = (self._files / file).read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise RunError(f"cannot read the secrets file {file}: {cause}", origin) from None
        if match := re.search(rf"^{re.escape(key)}[ \t]*[=:](.*)$", text, re.MULTILINE):
            return match[1].strip()
        raise RunError(f"the secrets file {file} has no key '{key}'", origin)
