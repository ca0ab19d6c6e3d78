"""From a URL, Hadoop's settings and the environment to a client of a storage service."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from millpond.diagnostics import Diagnostic, Origin, ProjectError, import_extra, suggest
from millpond.model import Secret
from millpond.stores.files.disks.aws_roles import AwsKeys, AwsRole, assume_role
from millpond.stores.files.disks.disk import Disk
from millpond.stores.files.disks.remote import AzureContainer, Bucket, WebHdfsDisk
from millpond.stores.files.disks.s3 import S3Bucket

if TYPE_CHECKING:
    from millpond.stores.store import Lake

S3 = ("s3", "s3a", "s3n")
AZURE = ("abfs", "abfss", "wasb", "wasbs")
HDFS = ("hdfs", "webhdfs", "swebhdfs")
SCHEMES = (*S3, *AZURE, "gs", *HDFS, "sftp")
_DELTA_SCHEMES = ("s3", "s3a", "abfs", "abfss", "gs", "hdfs")
_NAME_NODE = "dfs.namenode.http-address"
_AWS_REGION = re.compile(r"[.-]([a-z]{2}(?:-[a-z]+)+-\d+)\.(?:vpce\.)?amazonaws\.com(?:\.cn)?(?:[:/]|$)")


class StorageUrl(NamedTuple):
    """The parts of an object store's URL."""

    scheme: str
    authority: str
    path: str
    """As written: as in Hadoop, `%`, `?` and `#` mean nothing in it."""

    @classmethod
    def of(cls, url: str) -> StorageUrl:
        scheme, _, rest = url.partition("://")
        authority, _, path = rest.partition("/")
        return cls(scheme.lower(), authority, "".join(f"/{part}" for part in path.split("/") if part not in ("", ".")))


class S3Settings(NamedTuple):
    """What is None is left to the AWS SDK's own search: profiles, single sign-on, roles."""

    key: str | None
    secret: str | None
    token: str | None
    endpoint: str | None
    region: str | None
    anonymous: bool
    encryption: str | None
    encryption_key: str | None


def _options(lake: Lake) -> dict[str, Secret]:
    options = lake.pipeline.options
    return {name.removeprefix("spark.hadoop."): value for name, value in options.spark_options.items()} | dict(
        options.hadoop_options
    )


def _first(lake: Lake, *names: str, credential: bool = False) -> str | None:
    """The first of these Hadoop settings and, in capitals, environment variables that is set."""
    options = _options(lake)
    for name in names:
        if found := Secret(os.environ[name]) if name.isupper() and os.environ.get(name) else options.get(name):
            return lake.secrets.reveal(found, credential=credential)
    return None


def s3_settings(lake: Lake, bucket: str) -> S3Settings:
    def setting(name: str, *variables: str, credential: bool = False) -> str | None:
        return _first(lake, f"fs.s3a.bucket.{bucket}.{name}", f"fs.s3a.{name}", *variables, credential=credential)

    endpoint = setting("endpoint", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
    if endpoint and "://" not in endpoint:
        endpoint = f"{'http' if (setting('connection.ssl.enabled') or '').lower() == 'false' else 'https'}://{endpoint}"
    # A token from the environment belongs to the environment's key.
    token_variable = () if setting("access.key") else ("AWS_SESSION_TOKEN",)
    encryption = setting("encryption.algorithm") or setting("server-side-encryption-algorithm")
    algorithms = {None: None, "AES256": "AES256", "SSE-S3": "AES256", "SSE-KMS": "aws:kms", "DSSE-KMS": "aws:kms:dsse"}
    if encryption not in algorithms:
        raise ProjectError(f"cannot encrypt with {encryption} on S3", hint="use AES256, SSE-KMS or DSSE-KMS")
    keys = AwsKeys(
        setting("access.key", "AWS_ACCESS_KEY_ID"),
        setting("secret.key", "AWS_SECRET_ACCESS_KEY", credential=True),
        setting("session.token", *token_variable, credential=True),
    )
    region = setting("endpoint.region") or _region_of(endpoint) or _first(lake, "AWS_REGION", "AWS_DEFAULT_REGION")
    provider = setting("aws.credentials.provider") or ""
    if (arn := setting("assumed.role.arn")) and (not provider or "AssumedRole" in provider):
        service = setting("assumed.role.sts.endpoint")
        role = AwsRole(
            arn,
            setting("assumed.role.session.name") or "millpond",
            setting("assumed.role.policy"),
            setting("assumed.role.external.id"),
            f"https://{service}" if service and "://" not in service else service,
            setting("assumed.role.sts.endpoint.region") or _region_of(service) or region,
        )
        keys = assume_role(role, keys)
    return S3Settings(
        *keys,
        endpoint,
        region,
        "Anonymous" in provider,
        algorithms[encryption],
        setting("encryption.key") or setting("server-side-encryption.key"),
    )


def _region_of(endpoint: str | None) -> str | None:
    """The region that one of AWS's own host names holds."""
    match = _AWS_REGION.search(endpoint or "")
    return match[1] if match else None


def _azure_settings(lake: Lake, address: StorageUrl) -> dict[str, str]:
    """Under adlfs's names. What is missing is left to Azure's own search."""
    host = address.authority.partition("@")[2]

    def setting(name: str, *variables: str, credential: bool = False) -> str | None:
        return _first(lake, f"fs.azure.{name}.{host}", f"fs.azure.{name}", *variables, credential=credential)

    login = setting("account.oauth2.client.endpoint")
    return _given(
        account_name=host.partition(".")[0],
        account_key=setting("account.key", "AZURE_STORAGE_ACCOUNT_KEY", credential=True),
        sas_token=setting("sas.fixed.token", "AZURE_STORAGE_SAS_TOKEN", credential=True),
        client_id=setting("account.oauth2.client.id"),
        client_secret=setting("account.oauth2.client.secret", credential=True),
        tenant_id=login and urlsplit(login).path.strip("/").partition("/")[0],
    )


def _google_key_file(lake: Lake) -> str | None:
    name = _first(lake, "fs.gs.auth.service.account.json.keyfile", "google.cloud.auth.service.account.json.keyfile")
    return name and str(lake.root / name)


def _is_google_anonymous(lake: Lake) -> bool:
    return _first(lake, "fs.gs.auth.type") == "UNAUTHENTICATED"


def connect(lake: Lake, address: StorageUrl) -> tuple[Disk, str]:
    """A client, and the path on it."""
    fresh = {"use_listings_cache": False}
    if address.scheme in S3:
        s3 = s3_settings(lake, address.authority)
        system = import_extra("s3fs", extra="s3").S3FileSystem(
            anon=s3.anonymous,
            **_given(key=s3.key, secret=s3.secret, token=s3.token, endpoint_url=s3.endpoint),
            client_kwargs=_given(region_name=s3.region),
            s3_additional_kwargs=_given(ServerSideEncryption=s3.encryption, SSEKMSKeyId=s3.encryption_key),
            **fresh,
        )
        return S3Bucket(system), address.authority + address.path
    if address.scheme in AZURE:
        container, _, host = address.authority.partition("@")
        azure: dict[str, Any] = _azure_settings(lake, address)
        if azure.keys() - {"tenant_id"} == {"account_name", "client_id"} and not _first(
            lake, "AZURE_STORAGE_CLIENT_SECRET"
        ):
            # A client id alone names a managed identity, where adlfs would ask for its secret.
            identity = import_extra("azure.identity.aio", extra="azure")
            azure["credential"] = identity.ManagedIdentityCredential(client_id=azure.pop("client_id"))
        system = import_extra("adlfs", extra="azure").AzureBlobFileSystem(
            **azure, account_host=host.replace(".dfs.", ".blob."), anon=False, **fresh
        )
        return AzureContainer(system), container + address.path
    if address.scheme == "gs":
        settings = _given(
            token="anon" if _is_google_anonymous(lake) else _google_key_file(lake),
            project=_first(lake, "fs.gs.project.id"),
            endpoint_url=(_first(lake, "fs.gs.storage.root.url") or "").rstrip("/"),
        )
        system = import_extra("gcsfs.core", extra="gcs").GCSFileSystem(**settings, **fresh)
        return Bucket(system), address.authority + address.path
    return WebHdfsDisk(_webhdfs(lake, address)), address.path


def _webhdfs(lake: Lake, address: StorageUrl) -> Any:
    authority = _first(lake, _NAME_NODE) if address.scheme == "hdfs" else address.authority
    node = urlsplit(f"//{authority}")
    is_secure = address.scheme == "swebhdfs"
    is_kerberos = (_first(lake, "hadoop.security.authentication") or "").lower() == "kerberos"
    import_extra("requests_kerberos" if is_kerberos else "requests", extra="kerberos" if is_kerberos else "hdfs")
    return import_extra("fsspec.implementations.webhdfs", extra="hdfs").WebHDFS(
        node.hostname,
        node.port or (9871 if is_secure else 9870),
        user=None if is_kerberos else node.username or _first(lake, "HADOOP_USER_NAME"),
        kerberos=is_kerberos,
        use_https=is_secure,
    )


def url_problems(lake: Lake, url: str, origin: Origin | None, *, is_delta: bool = False) -> Iterator[Diagnostic]:
    """What can be told without the network, and without looking up a secret."""
    address = StorageUrl.of(url)
    options = _options(lake)
    schemes = _DELTA_SCHEMES if is_delta else SCHEMES
    if address.scheme not in schemes:
        what = "a Delta table" if is_delta else "files"
        hint = suggest(address.scheme, schemes, listing="use a local path or one of")
        yield Diagnostic(f"cannot keep {what} on {address.scheme}://", origin, hint)
    elif address.scheme == "hdfs" and _NAME_NODE not in options:
        hint = f'set global.hadoopOptions."{_NAME_NODE}" to its host:port'
        yield Diagnostic("HDFS is reached through WebHDFS, whose address is not known", origin, hint)
    elif not address.authority and address.scheme != "hdfs":
        yield Diagnostic(f"{url} names no host or bucket", origin)
    elif address.scheme in AZURE and "@" not in address.authority:
        yield Diagnostic(f"{url} names no account", origin, "write abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH")
    elif address.scheme in S3 and is_delta:
        yield from _dynamodb_settings(options)


def _dynamodb_settings(options: Mapping[str, Secret]) -> Iterator[Diagnostic]:
    if os.environ.get("AWS_S3_LOCKING_PROVIDER", "").lower() == "dynamodb":
        yield _no_dynamodb("AWS_S3_LOCKING_PROVIDER", None)
    for name, value in options.items():
        if "logstore" in name.lower() and "dynamodb" in f"{name}{value.name}".lower():
            yield _no_dynamodb(name, value.origin)
            return


def _no_dynamodb(setting: str, origin: Origin | None) -> Diagnostic:
    hint = "Millpond commits with S3's conditional writes: remove the setting, and let no DynamoDB writer use the table"
    return Diagnostic(f"{setting} asks for locking through DynamoDB, which is not supported", origin, hint)


def _given(**settings: str | None) -> dict[str, str]:
    return {name: value for name, value in settings.items() if value}
