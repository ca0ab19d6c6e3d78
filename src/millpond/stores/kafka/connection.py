"""The settings of a Kafka cluster, in librdkafka's words."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping

from millpond.diagnostics import Diagnostic, ProjectError
from millpond.diagnostics.masking import names_secret, remember_secret
from millpond.model import Connection, Secret, Unavailable
from millpond.stores.auth import AuthHeaderMode, AuthMode, BasicAuthMode, TokenAuthMode
from millpond.stores.store import Lake

_CONVERT = "keytool -importkeystore makes PKCS12 of JKS, and keytool -exportcert -rfc gives a certificate as PEM"
_TUNING = ("max.poll.records", "key.serializer", "value.serializer", "key.deserializer", "value.deserializer")
_RENAMED = {"max.request.size": "message.max.bytes", "ssl.truststore.location": "ssl.ca.location"}


class KafkaAuthMode(AuthMode):
    truststore_path: str | None = None
    """The authorities that the brokers' certificates must come from. Without it, the system's."""
    truststore_type: str = "JKS"
    """Must be PEM."""
    truststore_pass: Secret | None = None
    """Accepted; a PEM file of certificates has none."""

    @abstractmethod
    def settings(self, lake: Lake) -> dict[str, str]: ...

    def trust(self, lake: Lake) -> dict[str, str]:
        return {"ssl.ca.location": str(lake.base / self.truststore_path)} if self.truststore_path else {}

    def lacks(self) -> Iterator[Diagnostic]:
        if self.truststore_path and self.truststore_type.upper() != "PEM":
            message = f"Millpond cannot read a {self.truststore_type} truststore"
            yield self.problem("truststore_path", message, f"give a PEM file with truststoreType = PEM; {_CONVERT}")


class SSLCertsAuthMode(KafkaAuthMode):
    """TLS with a certificate of the client's own."""

    keystore_path: str
    """The client's key and certificate."""
    keystore_type: str = "JKS"
    """Must be PKCS12 or PEM."""
    keystore_pass: Secret | None = None
    """Its password."""

    def lacks(self) -> Iterator[Diagnostic]:
        yield from super().lacks()
        if self.keystore_type.upper() not in ("PKCS12", "PEM"):
            message = f"Millpond cannot read a {self.keystore_type} keystore"
            yield self.problem("keystore_path", message, f"set keystoreType to PKCS12 or PEM; {_CONVERT}")

    def settings(self, lake: Lake) -> dict[str, str]:
        path = str(lake.base / self.keystore_path)
        is_pem = self.keystore_type.upper() == "PEM"
        found = dict.fromkeys(
            ("ssl.certificate.location", "ssl.key.location") if is_pem else ("ssl.keystore.location",), path
        )
        if self.keystore_pass:
            found["ssl.key.password" if is_pem else "ssl.keystore.password"] = lake.secrets.reveal(self.keystore_pass)
        return {"security.protocol": "SSL", **found, **self.trust(lake)}


class SASLSCRAMAuthMode(KafkaAuthMode):
    """A user name and a password, by SCRAM over TLS."""

    username: Secret
    """The user name."""
    password: Secret
    """The password."""
    ssl_mechanism: str
    """SCRAM-SHA-256 or SCRAM-SHA-512."""

    def settings(self, lake: Lake) -> dict[str, str]:
        user = lake.secrets.reveal(self.username, credential=False)
        password = lake.secrets.reveal(self.password)
        return {**_sasl(self.ssl_mechanism, user, password), **self.trust(lake)}


class KafkaConnection(Connection):
    """A Kafka cluster."""

    brokers: str
    """Some of its brokers, as `host:port` with commas between them."""
    auth_mode: AuthMode | None = None
    """SASLSCRAMAuthMode, SSLCertsAuthMode, or BasicAuthMode for SASL PLAIN. Each uses TLS."""
    options: Mapping[str, Secret] = {}
    """Properties of librdkafka, which mostly have the names of the Java client's. They may start with `kafka.`."""
    schema_registry: str | None = None
    """The address of a schema registry with Confluent's API, for AvroSchemaRegistry."""
    schema_registry_auth_mode: AuthMode | None = None
    """How to sign in to it: BasicAuthMode, TokenAuthMode or AuthHeaderMode."""
    marks_topic: str = "millpond_marks"
    """With `-TOPIC` after it, the compacted topic in which each write to a topic is noted. The first one creates it."""

    def problems(self) -> Iterator[Diagnostic]:
        if not self.brokers.strip():
            yield self.problem("brokers", "no broker is named", "write host:port")
        if self.auth_mode and not isinstance(self.auth_mode, KafkaAuthMode | BasicAuthMode | Unavailable):
            hint = "use SASLSCRAMAuthMode, SSLCertsAuthMode or BasicAuthMode"
            yield self.problem("auth_mode", f"Kafka cannot use {self.auth_mode.type}", hint)
        auth = self.schema_registry_auth_mode
        if auth and not isinstance(auth, BasicAuthMode | TokenAuthMode | AuthHeaderMode | Unavailable):
            hint = "use BasicAuthMode, TokenAuthMode or AuthHeaderMode"
            yield self.problem("schema_registry_auth_mode", f"a schema registry cannot use {auth.type}", hint)

    def settings(self, lake: Lake, more: Mapping[str, Secret]) -> dict[str, str]:
        settings = {"bootstrap.servers": self.brokers, "client.id": "millpond", "enable.metrics.push": "false"}
        if isinstance(self.auth_mode, KafkaAuthMode):
            settings |= self.auth_mode.settings(lake)
        elif isinstance(self.auth_mode, BasicAuthMode):
            settings |= _sasl("PLAIN", *self.auth_mode.credentials(lake.secrets))
        for written, secret in {**self.options, **more}.items():
            name = written.removeprefix("kafka.")
            value = lake.secrets.reveal(secret, credential=secret.is_reference or names_secret(name))
            if name == "sasl.jaas.config":
                settings |= _from_jaas(value, secret)
            elif name not in _TUNING:
                settings[_RENAMED.get(name, name)] = value
        return settings


def _sasl(mechanism: str, user: str, password: str) -> dict[str, str]:
    return {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": mechanism,
        "sasl.username": user,
        "sasl.password": password,
    }


def _from_jaas(text: str, secret: Secret) -> dict[str, str]:
    found = {
        f"sasl.{name}": value for name, _, value in re.findall(r"""(username|password)\s*=\s*(["'])(.*?)\2""", text)
    }
    if len(found) != 2:
        raise ProjectError("Millpond takes only a username and a password from sasl.jaas.config", secret.origin)
    remember_secret(found["sasl.password"])
    return found
