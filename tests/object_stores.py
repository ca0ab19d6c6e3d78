"""Ceph's S3 gateway and Azurite on loopback, for .ci/servers. Each starts on first use."""

import atexit
import base64
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from uuid import uuid4

from database_servers import free_port
from suites import require_server
from watchdog import watched

_AZURE_ACCOUNT = "dummy"
_AZURE_KEY = base64.b64encode(b"dummy-secret").decode()
_until_exit = ExitStack()
atexit.register(_until_exit.close)


def _start(command, port=None, folder=None):
    process = _until_exit.enter_context(watched(command, folder=folder))
    deadline = time.monotonic() + 180
    while port:
        assert process.poll() is None and time.monotonic() < deadline, f"{command} did not start"
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)


def _call(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stdout + done.stderr


@cache
def _ceph():
    require_server("Ceph", shutil.which("radosgw"))
    folder = Path(tempfile.mkdtemp(prefix="millpond-ceph-"))
    monitor, gateway, cluster, disk = free_port(), free_port(), uuid4(), uuid4()
    address = f"[v2:127.0.0.1:{monitor}]"
    (folder / "ceph.conf").write_text(f"""
[global]
fsid = {cluster}
mon host = {address}
public addr = 127.0.0.1
cluster addr = 127.0.0.1
ms bind msgr1 = false
auth cluster required = none
auth service required = none
auth client required = none
auth allow insecure global id reclaim = false
ms mon client mode = crc
run dir = {folder}
crash dir = {folder}
log file = {folder}/$name.log
mon cluster log file = {folder}/cluster.log
mon data = {folder}/mon
mon data avail crit = 1
mon allow pool size one = true
osd data = {folder}/osd
osd objectstore = memstore
memstore device bytes = 4294967296
osd pool default size = 1
osd pool default pg num = 1
osd pool default pgp num = 1
osd crush chooseleaf type = 0
rgw data = {folder}
rgw frontends = beast endpoint=127.0.0.1:{gateway}
rgw thread pool size = 16
""")
    conf = ["-c", folder / "ceph.conf"]
    (folder / "osd").mkdir()
    _call("monmaptool", "--create", "--addv", "a", address, "--fsid", cluster, folder / "map")
    _call("ceph-mon", *conf, "-i", "a", "--mkfs", "--monmap", folder / "map")
    _start(["ceph-mon", *conf, "-i", "a", "-f", "--public-addrv", address], monitor, folder)
    _call("ceph", *conf, "osd", "new", disk)
    _call("ceph-osd", *conf, "-i", "0", "--mkfs", "--osd-uuid", disk)
    _start(["ceph-osd", *conf, "-i", "0", "-f"])
    user = ["--uid=dummy", "--display-name=dummy", "--access-key=dummy", "--secret=dummy-secret"]
    _call("radosgw-admin", *conf, "user", "create", *user)
    _start(["radosgw", *conf, "-f"], gateway)
    return f"http://127.0.0.1:{gateway}"


def ceph_bucket(name):
    """Creates a bucket, and gives its server's URL."""
    from botocore.session import get_session

    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy-secret"}
    get_session().create_client("s3", "us-east-1", endpoint_url=_ceph(), **keys).create_bucket(Bucket=name)
    return _ceph()


@cache
def _azurite():
    require_server("Azurite", shutil.which("azurite-blob"))
    port = free_port()
    command = ["env", f"AZURITE_ACCOUNTS={_AZURE_ACCOUNT}:{_AZURE_KEY}", "azurite-blob", "--silent"]
    command += ["--blobHost", "127.0.0.1", "--blobPort", port]
    _start([*command, "--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"], port)
    return f"http://127.0.0.1:{port}/{_AZURE_ACCOUNT}"


def azure_container(monkeypatch):
    """The URL of a new container, with the environment pointing at its server."""
    from azure.storage.blob import BlobServiceClient

    name = f"container-{uuid4().hex}"
    connection = f"AccountName={_AZURE_ACCOUNT};AccountKey={_AZURE_KEY};BlobEndpoint={_azurite()}"
    variables = {"STORAGE_CONNECTION_STRING": connection, "STORAGE_ACCOUNT_KEY": _AZURE_KEY}
    variables |= {"STORAGE_ENDPOINT": _azurite(), "ALLOW_HTTP": "true"}
    for key, value in variables.items():
        monkeypatch.setenv(f"AZURE_{key}", value)
    BlobServiceClient.from_connection_string(connection).create_container(name)
    # The host only names the account: both clients connect to the endpoint above.
    return f"abfss://{name}@{_AZURE_ACCOUNT}.dfs.core.windows.net"
