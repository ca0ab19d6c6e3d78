"""Hadoop's settings for S3 and Azure reach each client."""

import pytest
from file_servers import s3_bucket
from opened_lakes import opened_lake

from millpond.stores.files.disks import services

pytestmark = pytest.mark.duckdb_only("settings do not depend on the engine")


@pytest.mark.parametrize(
    ("endpoint", "region"),
    [
        ("s3.eu-central-1.amazonaws.com", "eu-central-1"),
        ("https://s3-us-gov-west-1.amazonaws.com/", "us-gov-west-1"),
        ("s3.dualstack.cn-north-1.amazonaws.com.cn", "cn-north-1"),
        ("bucket.vpce-1a2b.s3.ap-south-1.vpce.amazonaws.com", "ap-south-1"),
        ("s3.amazonaws.com", "sa-east-1"),
    ],
)
def test_the_region_in_an_endpoint_counts(lake, monkeypatch, endpoint, region):
    monkeypatch.setenv("AWS_REGION", "sa-east-1")
    lake.configure(f'global.hadoopOptions."fs.s3a.endpoint" = "{endpoint}"')
    with opened_lake(lake) as opened:
        assert services.s3_settings(opened, "bucket").region == region


def test_a_role_is_assumed(lake, monkeypatch):
    from botocore.session import get_session

    bucket = s3_bucket(monkeypatch)
    role = f'arn = "arn:aws:iam::123456789012:role/loader", sts.endpoint = "{bucket.endpoint}"'
    lake.configure(f"global.hadoopOptions.fs.s3a.assumed.role {{ {role} }}")
    with opened_lake(lake) as opened:
        keys = services.s3_settings(opened, bucket.name)[:3]
    client = get_session().create_client("sts", "us-east-1", None, False, None, bucket.endpoint, *keys)
    assert client.get_caller_identity()["Arn"].endswith("assumed-role/loader/millpond")


def test_iceberg_asks_nobody_for_the_region_of_a_private_endpoint(lake, monkeypatch):
    bucket = s3_bucket(monkeypatch)
    for name in ("AWS_REGION", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pyiceberg.io.pyarrow._cached_resolve_s3_region", lambda bucket: pytest.fail("it asked"))
    lake.one_action(target=f'type = IcebergTableDataObject, table.name = out, path = "s3://{bucket.name}/out"')
    lake.deliver({"id": [1]})
    lake.run()
    assert lake.sql("select * from out") == [(1,)]


def test_a_client_id_without_a_secret_is_a_managed_identity(lake, monkeypatch):
    given = {}
    monkeypatch.setattr("azure.identity.aio.ManagedIdentityCredential", lambda client_id: f"identity {client_id}")
    monkeypatch.setattr("adlfs.AzureBlobFileSystem", given.update)
    lake.configure("global.hadoopOptions.fs.azure.account.oauth2.client.id = dummy")
    with opened_lake(lake) as opened:
        services.connect(opened, services.StorageUrl.of("abfss://lake@dummy.dfs.core.windows.net/"))
    assert (given["credential"], "client_id" in given) == ("identity dummy", False)
