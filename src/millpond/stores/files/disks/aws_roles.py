"""Temporary keys for an IAM role. Each of our three S3 clients takes keys, but they differ in how they take roles."""

from __future__ import annotations

import time
from functools import lru_cache
from typing import NamedTuple

from millpond.diagnostics import RunError, import_extra
from millpond.diagnostics.masking import remember_secret

_VALID_SECONDS = 3600
"""The longest session that every role allows."""
_RENEW_SECONDS = 300


class AwsKeys(NamedTuple):
    """What is None is left to the AWS SDK's own search."""

    key: str | None
    secret: str | None
    token: str | None


class AwsRole(NamedTuple):
    """A role, and the token service that grants it."""

    arn: str
    session_name: str
    policy: str | None
    external_id: str | None
    endpoint: str | None
    region: str | None


def assume_role(role: AwsRole, keys: AwsKeys) -> AwsKeys:
    """Keys that last for at least 55 more minutes."""
    return _assume(role, keys, time.time() // _RENEW_SECONDS)


@lru_cache(maxsize=32)
def _assume(role: AwsRole, keys: AwsKeys, _period: float) -> AwsKeys:
    session = import_extra("botocore.session", extra="s3").get_session()
    errors = import_extra("botocore.exceptions", extra="s3")
    request = {
        "RoleArn": role.arn,
        "RoleSessionName": role.session_name,
        "DurationSeconds": _VALID_SECONDS,
        "Policy": role.policy,
        "ExternalId": role.external_id,
    }
    try:
        client = session.create_client(
            "sts",
            region_name=role.region,
            endpoint_url=role.endpoint,
            aws_access_key_id=keys.key,
            aws_secret_access_key=keys.secret,
            aws_session_token=keys.token,
        )
        granted = client.assume_role(**{name: value for name, value in request.items() if value})["Credentials"]
    except (errors.BotoCoreError, errors.ClientError) as error:
        raise RunError(f"cannot assume the role {role.arn}: {' '.join(str(error).split())}") from None
    remember_secret(granted["SecretAccessKey"])
    remember_secret(granted["SessionToken"])
    return AwsKeys(granted["AccessKeyId"], granted["SecretAccessKey"], granted["SessionToken"])
