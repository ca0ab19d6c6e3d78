import errno
import socket
import threading

import pytest
from file_servers import PASSWORD, place, s3_bucket, sftp_connection, sftp_server

from millpond.stores.files.disks import local, remote, ssh
from millpond.stores.files.disks.journal import Journal

DISKS = {"s3": remote.Bucket, "sftp": ssh.SftpDisk, "webhdfs": remote.WebHdfsDisk, "nfs": local.LocalDisk}


@pytest.fixture(params=list(DISKS))
def target(request, lake, monkeypatch):
    """Configures `out` on a file system that cannot switch at once, and gives the class of its disk."""

    def cannot_exchange(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(local, "_exchange", cannot_exchange)
    connection, path = place(request.param, request)
    lake.configure(connection, "server.conf")

    def configure(settings):
        lake.one_action(target=f'type = CsvFileDataObject, connectionId = server, path = "{path}", {settings}')
        return DISKS[request.param]

    return configure


def fail(monkeypatch, class_, step, after=0, when=lambda *_: True):
    original, calls = getattr(class_, step), iter(range(after))

    def failing(*arguments):
        if when(*arguments) and next(calls, None) is None:
            raise OSError("the line is down")
        return original(*arguments)

    monkeypatch.setattr(class_, step, failing)


def test_partitions_are_replaced_and_odd_names_survive(lake, target):
    target("partitions = [town]")
    lake.deliver({"id": [1, 2, 3], "town": ["a b/[c]*%41?#", "Zürich", None]})
    lake.run()
    lake.deliver({"id": [4], "town": ["Zürich"]})
    lake.run()
    assert lake.sql("select * from out") == [(1, "a b/[c]*%41?#"), (3, None), (4, "Zürich")]


@pytest.mark.duckdb_only("it breaks uploads in this process, and executors make their own", but="sftp")
def test_an_interrupted_write_is_undone_or_finished(lake, target, monkeypatch):
    disk = target("partitions = [day], sparkRepartition { numberOfTasksPerPartition = 1, filename = all.csv }")
    lake.deliver({"id": [1, 2], "day": ["a", "b"], "new": [False, False]})
    lake.run()
    lake.deliver({"id": [3, 4], "day": ["a", "b"], "new": [True, False]})
    with monkeypatch.context() as broken:
        fail(broken, disk, "put", after=1)
        fail(broken, disk, "delete")
        assert "the line is down" in lake.failure()
    assert lake.sql("select id from out") == [(1,), (2,)]
    with monkeypatch.context() as broken:
        fail(broken, disk, "rename", when=lambda _, path, to: "day=b" in to)
        assert "the write counts" in lake.failure()
    assert lake.sql("select id, new from out") == [(3, True), (4, False)]
    lake.deliver({"id": [5], "day": ["a"], "new": [True]})
    lake.run()
    assert lake.sql("select id from out") == [(4,), (5,)]
    left = [path.name for path in lake.root.parent.rglob(".millpond-journal/*")]
    assert all(name.endswith(".json") for name in left)


@pytest.mark.duckdb_only("conflicts are found after the engine's work", but="s3")
def test_of_two_writers_one_fails_cleanly(lake, target, monkeypatch):
    target("")
    lake.deliver({"id": [1]})
    lake.run()
    lake.run()
    commit = Journal._commit

    def after_a_rival(journal, number, record):
        commit(journal, number, record._replace(marker=f"{number}-rival", add=[], remove=[]))
        commit(journal, number, record)

    monkeypatch.setattr(Journal, "_commit", after_a_rival)
    lake.deliver({"id": [2]})
    assert "changed during this run; nothing was written" in lake.failure()
    assert lake.sql("select id from out") == [(1,)]


@pytest.mark.parametrize("target", ["s3", "sftp"], indirect=True)
def test_a_remote_path_may_name_one_file(lake, target):
    target("")
    text = (lake.root / "lake.conf").read_text()
    lake.configure(text.replace('out", ', 'out/a.csv", ').replace('remote", ', 'remote/a.csv", '))
    for id_ in (1, 2):
        lake.deliver({"id": [id_]})
        lake.run()
    lake.configure((lake.root / "lake.conf").read_text() + "dataObjects.out.filenameColumn = file")
    [(id_, file)] = lake.sql("select * from out")
    assert id_ == 2 and file.endswith("/a.csv") and "://" in file


def test_a_history_in_delta_on_s3_with_hadoops_settings(lake, monkeypatch):
    bucket = s3_bucket(monkeypatch)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    lake.configure(
        f"""
        global.sparkOptions."spark.hadoop.fs.s3a.endpoint" = "{bucket.endpoint.removeprefix("http://")}"
        global.hadoopOptions {{ fs.s3a.connection.ssl.enabled = false, fs.s3a.bucket.{bucket.name}.access.key = other }}
        connections.s3 {{ type = DeltaLakeTableConnection, db = default, pathPrefix = "s3a://{bucket.name}/lake" }}
        """,
        "server.conf",
    )
    table = "type = DeltaLakeTableDataObject, connectionId = s3, table { name = out, primaryKey = [id] }"
    lake.one_action("type = HistorizeAction", target=f"{table}, partitions = [town]")
    for day, value in enumerate("ab"):
        lake.deliver({"id": [1, 2], "v": [value, "x"], "town": ["New York", "a/ü%"]})
        lake.run(day)
    expected = [(1, "a", "New York"), (1, "b", "New York"), (2, "x", "a/ü%")]
    assert lake.sql("select id, v, town from out") == expected
    monkeypatch.setenv("AWS_S3_LOCKING_PROVIDER", "dynamodb")
    assert "locking through DynamoDB" in lake.failure(3)


def test_every_file_of_a_delta_table_on_s3_is_encrypted(lake, monkeypatch):
    import boto3

    bucket = s3_bucket(monkeypatch)
    lake.configure("global.hadoopOptions.fs.s3a.encryption { algorithm = SSE-KMS, key = lake-key }", "server.conf")
    options = '"delta.enableDeletionVectors" = true, "delta.checkpointInterval" = 1'
    table = f'path = "s3://{bucket.name}/t", table {{ name = t, primaryKey = [id] }}, options {{ {options} }}'
    lake.one_action(target=f"type = DeltaLakeTableDataObject, saveMode = Merge, retentionPeriod = 0, {table}")
    for ids, value in (([1, 2, 3, 4], "a"), ([1], "b")):
        lake.deliver({"id": ids, "v": [value] * len(ids)})
        lake.run()
    assert lake.sql("select * from out") == [(1, "b"), (2, "a"), (3, "a"), (4, "a")]
    client = boto3.client("s3", endpoint_url=bucket.endpoint)
    names = [one["Key"] for one in client.list_objects_v2(Bucket=bucket.name)["Contents"]]
    assert {f"t/_delta_log/{1:020}.json", f"t/_delta_log/{1:020}.checkpoint.parquet"} < set(names)
    assert {client.head_object(Bucket=bucket.name, Key=name).get("SSEKMSKeyId") for name in names} == {"lake-key"}


def test_a_missing_bucket_is_named(lake, monkeypatch):
    s3_bucket(monkeypatch)
    lake.one_action(target='type = CsvFileDataObject, path = "s3://no-such-bucket/out"')
    lake.deliver({"id": [1]})
    assert "s3://no-such-bucket/out: The specified bucket does not exist" in lake.failure()


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("s3a://bucket/in", None),
        ("abfss://box@account.dfs.core.windows.net/in", None),
        ("gs://bucket/in", None),
        ("webhdfs://127.0.0.1:1/in", None),
        ("s4://bucket/in", "cannot keep files on s4://"),
        ("abfss://box/in", "names no account"),
        ("hdfs://cluster/in", "whose address is not known"),
    ],
)
def test_check_stays_offline(lake, monkeypatch, path, message):
    def refuse(*_):
        pytest.fail("check reached for the network")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    lake.one_action(
        source=f'type = CsvFileDataObject, path = "{path}"', target=f'type = JsonFileDataObject, path = "{path}2"'
    )
    assert [message in error.message for error in lake.errors()] == ([True, True] if message else [])


def download(lake, tmp_path, connection, settings=""):
    (tmp_path / "drop").mkdir(exist_ok=True)
    (tmp_path / "drop/a.csv").write_text("id\n1\n")
    lake.configure(connection, "server.conf")
    source = f'type = SFtpFileRefDataObject, connectionId = server, path = "{tmp_path}/drop", {settings}'
    lake.one_action(
        "type = FileTransferAction", source=source, target=f"type = CsvFileDataObject, {settings.partition(',')[0]}"
    )


def test_an_unknown_server_never_sees_the_password(lake, tmp_path):
    server = sftp_server()
    server.passwords.clear()
    download(lake, tmp_path, sftp_connection("knownHostsFile = hosts"))
    failure = lake.failure()
    assert "is not in hosts" in failure and server.host_key.get_fingerprint() in failure
    lake.write("hosts", f"[127.0.0.1]:{server.port} {server.user_key.export_public_key().decode()}")
    assert "is not the one that is known" in lake.failure()
    download(lake, tmp_path, sftp_connection('hostKey = "SHA256:other"'))
    assert "is not the one in 'hostKey'" in lake.failure()
    assert server.passwords == []
    lake.write("hosts", f"[127.0.0.1]:{server.port} {server.host_key.export_public_key().decode()}")
    download(lake, tmp_path, sftp_connection("knownHostsFile = hosts"))
    lake.run()
    assert lake.files("out") == {"a.csv": b"id\n1\n"} and server.passwords == [PASSWORD]


def test_signing_in_to_sftp(lake, tmp_path):
    download(lake, tmp_path, sftp_connection(auth="type = BasicAuthMode, user = ada, password = not-this-one"))
    assert "refused the sign-in" in (failure := lake.failure()) and "not-this-one" not in failure
    lake.write("key", sftp_server().user_key.export_private_key())
    auth = "type = PublicKeyAuthMode, user = ada, privateKeyFile = key"
    download(lake, tmp_path, sftp_connection("ignoreHostKeyVerification = true", auth))
    lake.run()
    assert lake.sql("select * from out") == [("1",)]


def test_sftp_through_a_proxy_and_with_a_layout(lake, tmp_path):
    def pump(source, target):
        while data := source.recv(2**16):
            target.sendall(data)

    def serve():
        client = proxy.accept()[0]
        requests.append(client.recv(2**16))
        server = socket.create_connection(("127.0.0.1", sftp_server().port))
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        threading.Thread(target=pump, args=(server, client), daemon=True).start()
        pump(client, server)

    with socket.create_server(("127.0.0.1", 0)) as proxy:
        requests = []
        threading.Thread(target=serve, daemon=True).start()
        trust = f'ignoreHostKeyVerification = true, proxy {{ host = "127.0.0.1", port = {proxy.getsockname()[1]} }}'
        download(
            lake, tmp_path, sftp_connection(trust), 'partitions = [year], partitionLayout = "in/sales_%year:[0-9]+%"'
        )
        (tmp_path / "drop/in").mkdir()
        (tmp_path / "drop/in/sales_2024.csv").write_text("id\n2\n")
        lake.run()
    assert lake.sql("select * from out") == [("2", "2024")]
    assert requests[0].startswith(b"CONNECT 127.0.0.1:")
