"""Confluent's schema registry, and its wire format: a zero byte, a schema's id in four bytes, and the payload."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx

from millpond.diagnostics import RunError
from millpond.model import Secret, Secrets
from millpond.stores.auth import BasicAuthMode
from millpond.stores.kafka.connection import KafkaConnection
from millpond.stores.web.http import HttpSession, StatusError, open_client
from millpond.stores.web.network import Timeouts

_HEADER_BYTES = 5
_NO_SUBJECT = 40401
_NO_SCHEMA = 40403


def unframed(content: bytes) -> tuple[int, bytes]:
    """The id of a record's schema, and its payload."""
    if len(content) < _HEADER_BYTES or content[0]:
        raise ValueError("it does not start with the id of a schema")
    return int.from_bytes(content[1:_HEADER_BYTES]), content[_HEADER_BYTES:]


def frame_header(schema_id: int) -> bytes:
    return schema_id.to_bytes(_HEADER_BYTES)


class SchemaRegistry:
    """The Avro schemas of a cluster, as parsed JSON."""

    def __init__(self, connection: KafkaConnection, secrets: Secrets) -> None:
        self._connection = connection
        self._secrets = secrets
        self._origin = connection.origin_of("schema_registry")

    def by_id(self, schema_id: int) -> Any:
        """None if the registry has no such schema."""
        return self._schema(f"schemas/ids/{schema_id}", _NO_SCHEMA)

    def latest(self, subject: str) -> Any:
        """None if the registry has no such subject."""
        return self._schema(f"subjects/{quote(subject, safe='')}/versions/latest", _NO_SUBJECT)

    def register(self, subject: str, schema: Any) -> int:
        """The id of a schema. The registry adds it to the subject if it is new and fits the earlier ones."""
        try:
            path = f"subjects/{quote(subject, safe='')}/versions"
            return int(self._call("POST", path, "id", {"schema": json.dumps(schema)})["id"])
        except StatusError as error:
            if error.response.status_code != httpx.codes.CONFLICT:
                raise
            message = f"the columns do not fit the earlier schemas of the subject {subject}"
            raise RunError(message, self._origin, "write the same columns and types, or use a new topic") from None

    def _schema(self, path: str, absent: int) -> Any:
        try:
            answer = self._call("GET", path, "schema")
        except StatusError as error:
            # A 404 without the registry's own code comes from a wrong address.
            if error.response.status_code == httpx.codes.NOT_FOUND and str(absent) in error.response.text:
                return None
            raise
        if answer.get("schemaType", "AVRO") != "AVRO":
            raise RunError(f"the registry's {path} is {answer['schemaType']}, and not Avro", self._origin)
        if answer.get("references"):
            hint = "read the topic as Binary, and decode it in a Python transformer"
            raise RunError(f"the registry's {path} refers to other schemas, which Millpond lacks", self._origin, hint)
        return json.loads(answer["schema"])

    def _call(self, method: str, path: str, key: str, body: object = None) -> dict[str, Any]:
        with self._session() as session:
            url = session.home.copy_with(path=f"{session.home.path.rstrip('/')}/{path}")
            response = session.call(method, url, json=body)
        try:
            answer = response.json()
        except ValueError:
            answer = None
        if not isinstance(answer, dict) or key not in answer:
            raise RunError(f"{url} does not answer as a schema registry does", self._origin)
        return answer

    @contextmanager
    def _session(self) -> Iterator[HttpSession]:
        home = httpx.URL(self._connection.schema_registry or "")
        auth = self._connection.schema_registry_auth_mode
        if home.userinfo and not auth:
            auth = BasicAuthMode(user=Secret(home.username), password=Secret(home.password))
        with open_client(Timeouts(), None, self._secrets) as client:
            yield HttpSession(
                client, home.copy_with(userinfo=b""), self._origin, auth.headers(self._secrets) if auth else {}
            )
