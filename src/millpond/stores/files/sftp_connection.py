"""The connection to an SFTP server, and how it signs in."""

from __future__ import annotations

import socket
import threading
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from pydantic import Field as Setting

from millpond.diagnostics import Diagnostic, Origin, ProjectError, RunError, import_extra
from millpond.model import Secret, Settings, Unavailable
from millpond.stores.auth import AuthMode, BasicAuthMode
from millpond.stores.connections import FileConnection
from millpond.stores.files.disks.disk import Connect, Disk
from millpond.stores.files.disks.services import StorageUrl
from millpond.stores.files.disks.ssh import TIMEOUT_SECONDS, SftpDisk
from millpond.stores.store import Lake

if TYPE_CHECKING:
    from paramiko import PKey, SSHClient


_open: WeakKeyDictionary[Lake, dict[tuple[str, int], SftpDisk]] = WeakKeyDictionary()


class PublicKeyAuthMode(AuthMode):
    """Signs in to an SFTP server with an SSH key."""

    user: Secret
    """The user name."""
    private_key_file: str | None = None
    """The key. Without it, the SSH agent and the keys in `~/.ssh` are tried."""
    passphrase: Secret | None = None
    """What the key is encrypted with."""


class SftpProxy(Settings):
    """An HTTP proxy that lets SSH through."""

    host: str
    """Its host."""
    port: int = Setting(gt=0, lt=2**16)
    """Its port."""
    proxy_type: Literal["HTTP"] = "HTTP"
    """Its kind."""

    def tunnel(self, host: str, port: int) -> socket.socket:
        stream = socket.create_connection((self.host, self.port), TIMEOUT_SECONDS)
        stream.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n".encode())
        reply = b""
        # The server's greeting follows at once, so a buffered reader would swallow it.
        while not reply.endswith(b"\r\n\r\n") and len(reply) < 2**16 and (byte := stream.recv(1)):
            reply += byte
        if reply.split()[1:2] != [b"200"]:
            stream.close()
            raise OSError(f"the proxy answered '{reply.decode(errors='replace').partition(chr(13))[0]}'")
        return stream


class SFtpFileRefConnection(FileConnection):
    """An SFTP server. Any file data object may name it."""

    host: str = Setting(pattern=r"^[\w.:-]+$")
    """Its host."""
    port: int = Setting(default=22, gt=0, lt=2**16)
    """Its port."""
    auth_mode: AuthMode
    """BasicAuthMode or PublicKeyAuthMode."""
    host_key: str | None = None
    """The fingerprint of the server's key, such as `SHA256:...`. Without it, the key must be in `knownHostsFile`."""
    known_hosts_file: str = "~/.ssh/known_hosts"
    """The keys of trusted servers."""
    ignore_host_key_verification: bool = False
    """Trust whatever answers. Anyone on the way can then read the password and the files."""
    trust_file_times: bool = False
    """A file with the same size and time as before counts as unchanged. Without it, each run fetches it to compare."""
    proxy: SftpProxy | None = None
    """A proxy to go through."""
    max_parallel_connections: int = 1
    """Accepted; each running action has one connection."""
    connection_pool_max_idle_time_sec: int = 3
    """Accepted; a connection lasts for the run."""

    def problems(self) -> Iterator[Diagnostic]:
        if not isinstance(self.auth_mode, BasicAuthMode | PublicKeyAuthMode | Unavailable):
            yield self.problem(
                "auth_mode", f"SFTP has no {self.auth_mode.type}", "use BasicAuthMode or PublicKeyAuthMode"
            )

    def locate(self, lake: Lake, path: str, origin: Origin | None) -> str:
        """A relative path starts at the user's home, which is written `/~`."""
        if "://" in path:
            raise ProjectError("a path on an SFTP connection is no URL", origin, "give the path on the server")
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"sftp://{host}:{self.port}{'' if path.startswith('/') else '/~/'}{path}"

    def connector(self, lake: Lake, location: Path | str) -> Connect:
        path = StorageUrl.of(str(location)).path
        return lambda: self.connect(lake, path)

    def connect(self, lake: Lake, path: str) -> tuple[Disk, str]:
        disks = _open.setdefault(lake, {})
        key = (self.id, threading.get_ident())
        if key not in disks or not disks[key].is_open:
            disks[key] = self._sign_in(lake)
        return disks[key], disks[key].home + path[2:] if f"{path}/".startswith("/~/") else path

    def _sign_in(self, lake: Lake) -> SftpDisk:
        paramiko = import_extra("paramiko", extra="sftp")
        client = paramiko.SSHClient()
        server = f"{self.host}:{self.port}"
        client.set_missing_host_key_policy(_HostKeyCheck(self))
        try:
            known_hosts = lake.root / Path(self.known_hosts_file).expanduser()
            if known_hosts.exists() and not (self.host_key or self.ignore_host_key_verification):
                client.load_system_host_keys(str(known_hosts))
            tunnel = self.proxy and self.proxy.tunnel(self.host, self.port)
            client.connect(self.host, self.port, sock=tunnel, timeout=TIMEOUT_SECONDS, **self._credentials(lake))
            return SftpDisk(client, trusts_times=self.trust_file_times)
        except BaseException as error:
            client.close()
            if isinstance(error, paramiko.BadHostKeyException):
                raise self.untrusted(error.key, "is not the one that is known") from error
            if isinstance(error, paramiko.AuthenticationException):
                raise RunError(f"{server} refused the sign-in", self.origin_of("auth_mode")) from error
            if isinstance(error, paramiko.SSHException | paramiko.hostkeys.InvalidHostKey | OSError | EOFError):
                raise RunError(f"cannot reach the SFTP server {server}: {error}", self.origin) from error
            raise

    def _credentials(self, lake: Lake) -> dict[str, Any]:
        mode = self.auth_mode
        if isinstance(mode, BasicAuthMode):
            user, password = mode.credentials(lake.secrets)
            return {"username": user, "password": password, "allow_agent": False, "look_for_keys": False}
        assert isinstance(mode, PublicKeyAuthMode)
        file = mode.private_key_file
        return {
            "username": lake.secrets.reveal(mode.user, credential=False),
            "key_filename": file and str(lake.root / Path(file).expanduser()),
            "passphrase": mode.passphrase and lake.secrets.reveal(mode.passphrase),
            "allow_agent": not file,
            "look_for_keys": not file,
        }

    def untrusted(self, key: PKey, cause: str) -> RunError:
        hint = f'if its owner confirms this fingerprint, set hostKey = "{_fingerprint(key)}"'
        return RunError(f"the host key of {self.host}:{self.port} {cause}", self.origin_of("host_key"), hint)


class _HostKeyCheck:
    """Paramiko asks this about a key that no file lists, before it sends any credential."""

    def __init__(self, connection: SFtpFileRefConnection) -> None:
        self._connection = connection

    def missing_host_key(self, client: SSHClient, hostname: str, key: PKey) -> None:
        connection = self._connection
        if connection.host_key:
            if connection.host_key.rstrip("=") != _fingerprint(key):
                raise connection.untrusted(key, "is not the one in 'hostKey'")
        elif not connection.ignore_host_key_verification:
            raise connection.untrusted(key, f"is not in {connection.known_hosts_file}")


def _fingerprint(key: PKey) -> str:
    return f"SHA256:{b64encode(sha256(key.asbytes()).digest()).decode().rstrip('=')}"


def connection_to(lake: Lake, address: StorageUrl) -> SFtpFileRefConnection:
    """The one connection that an `sftp://` path can mean."""
    url = urlsplit(f"//{address.authority}")
    found = [
        connection
        for connection in lake.pipeline.connections.values()
        if isinstance(connection, SFtpFileRefConnection)
        and (connection.host.lower(), connection.port) == (url.hostname, url.port or 22)
    ]
    if len(found) != 1 or url.username:
        hint = "declare an SFtpFileRefConnection, name it in 'connectionId' and give the path on the server"
        raise ProjectError(f"it is not clear how to sign in to sftp://{address.authority}", hint=hint)
    return found[0]
