"""Servers on loopback that hold files. Each starts on first use and lasts for the process."""

import asyncio
import atexit
import json
import os
import shutil
import socket
import sys
import threading
import time
from contextlib import ExitStack
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit
from uuid import uuid4

import httpx
from object_stores import azure_container, ceph_bucket
from suites import require_server
from watchdog import watched

PASSWORD = "open-sesame"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@cache
def _moto():
    require_server("The S3 emulator")
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    process = until_exit.enter_context(watched(command))
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return f"http://127.0.0.1:{port}"
        time.sleep(0.05)
    raise RuntimeError("moto did not start")


def s3_bucket(monkeypatch):
    """A new bucket, with the environment pointing at its server."""
    name = f"bucket-{uuid4().hex}"
    if os.environ.get("MILLPOND_TEST_OBJECT_STORES"):
        endpoint = ceph_bucket(name)
    else:
        endpoint = _moto()
        httpx.put(f"{endpoint}/{name}", trust_env=False).raise_for_status()
    variables = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy-secret", "REGION": "us-east-1"}
    variables |= {"ENDPOINT_URL": endpoint, "EC2_METADATA_DISABLED": "true"}
    variables |= {"CONFIG_FILE": "/dev/null", "SHARED_CREDENTIALS_FILE": "/dev/null"}
    for key, value in variables.items():
        monkeypatch.setenv(f"AWS_{key}", value)
    for key in ("PROFILE", "SESSION_TOKEN", "ENDPOINT_URL_S3"):
        monkeypatch.delenv(f"AWS_{key}", raising=False)
    return SimpleNamespace(name=name, endpoint=endpoint)


@cache
def sftp_server():
    """It serves this machine's files to `ada`, who signs in with `PASSWORD` or with `user_key`."""
    require_server("The SFTP server")
    import asyncssh

    host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    passwords = []

    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def public_key_auth_supported(self):
            return True

        def validate_password(self, username, password):
            passwords.append(password)
            return (username, password) == ("ada", PASSWORD)

        def validate_public_key(self, username, key):
            return username == "ada" and key == user_key.convert_to_public()

    async def listen():
        keys = [host_key]
        return await asyncssh.listen("127.0.0.1", 0, server_factory=Server, server_host_keys=keys, sftp_factory=True)

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    port = asyncio.run_coroutine_threadsafe(listen(), loop).result().get_port()
    return SimpleNamespace(port=port, host_key=host_key, user_key=user_key, passwords=passwords)


def sftp_connection(trust=None, auth=f"type = BasicAuthMode, user = ada, password = {PASSWORD}"):
    server = sftp_server()
    trust = f'hostKey = "{server.host_key.get_fingerprint()}"' if trust is None else trust
    return f"""connections.server {{
      type = SFtpFileRefConnection, host = "127.0.0.1", port = {server.port}, authMode {{ {auth} }}
      {trust}
    }}"""


class _WebHdfs(BaseHTTPRequestHandler):
    """A stand-in that serves this machine's files as the documentation of WebHDFS's REST API describes."""

    def handle_one(self):
        url = urlsplit(self.path)
        query, path = dict(parse_qsl(url.query)), Path(unquote(url.path).removeprefix("/webhdfs/v1"))
        operation, body = query["op"], self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if operation in ("GETFILESTATUS", "LISTSTATUS", "OPEN", "APPEND") and not path.exists():
            cause = {"exception": "FileNotFoundException", "message": f"File does not exist: {path}"}
            return self.reply({"RemoteException": cause}, 404)
        if operation in ("CREATE", "APPEND", "OPEN") and "datanode" not in query:
            return self.reply(b"", 307, f"http://127.0.0.1:{self.server.server_port}{self.path}&datanode=true")
        return self.reply(getattr(self, operation.lower())(path, query, body))

    do_GET = do_PUT = do_POST = do_DELETE = handle_one

    def reply(self, content, status=200, location=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        if location:
            self.send_header("Location", location)
        self.end_headers()
        self.wfile.write(content)

    def status(self, path, suffix=""):
        kind, found = "DIRECTORY" if path.is_dir() else "FILE", path.stat()
        time = found.st_mtime_ns // 10**6
        return {"pathSuffix": suffix, "type": kind, "length": found.st_size, "modificationTime": time}

    def getfilestatus(self, path, *_):
        return {"FileStatus": self.status(path)}

    def liststatus(self, path, *_):
        found = [self.status(child, child.name) for child in path.iterdir()] if path.is_dir() else [self.status(path)]
        return {"FileStatuses": {"FileStatus": found}}

    def open(self, path, query, _):
        return path.read_bytes()[int(query.get("offset", 0)) :][: int(query.get("length", 2**62))]

    def create(self, path, _, body):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(body)
        return b""

    def append(self, path, _, body):
        with path.open("ab") as file:
            file.write(body)
        return b""

    def mkdirs(self, path, *_):
        path.mkdir(parents=True, exist_ok=True)
        return {"boolean": True}

    def rename(self, path, query, _):
        target = Path(query["destination"])
        can = path.exists() and target.parent.exists() and not target.exists()
        return {"boolean": can and bool(shutil.move(path, target))}

    def delete(self, path, *_):
        existed = path.exists()
        path.unlink(missing_ok=True)
        return {"boolean": existed}

    def log_message(self, *_):
        pass


@cache
def webhdfs_address():
    server = ThreadingHTTPServer(("127.0.0.1", 0), _WebHdfs)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"127.0.0.1:{server.server_port}"


def place(kind, request):
    """The connection `server`, and a path on it that does not exist yet."""
    folder = request.getfixturevalue("tmp_path") / "remote"
    if kind == "sftp":
        return sftp_connection(), folder.as_posix()
    if kind == "s3":
        prefix = f"s3a://{s3_bucket(request.getfixturevalue('monkeypatch')).name}/lake"
    elif kind == "azure":
        prefix = f"{azure_container(request.getfixturevalue('monkeypatch'))}/lake"
    else:
        prefix = f"webhdfs://{webhdfs_address()}{folder}" if kind == "webhdfs" else folder
    return f'connections.server {{ type = HadoopFileConnection, pathPrefix = "{prefix}" }}', "out"
