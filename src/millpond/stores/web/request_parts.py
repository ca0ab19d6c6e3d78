"""Tells the headers and query parameters that may choose records from those that only let a request in."""

from __future__ import annotations

import re
from collections.abc import Mapping

from millpond.diagnostics.masking import names_secret
from millpond.model import Secret

# A name that is in doubt, such as `projectKey`, counts: a needless stop costs less than a missed row.
_CREDENTIAL = re.compile(
    r"(?:app|application|client|consumer|user|auth|licen[cs]e|developer|service|ws)?key|(?:app|client|session)id"
    r"|appcode|auth(?:entication)?|session|jwt|bearer|pass|sig|.*signature|xamz(?:date|expires)"
)
_IDLE_HEADER = re.compile(
    r".*(?:key|auth|jwt|session|(?:app|application|client|session|request|correlation|trace)id)"
    r"|useragent|from|referer|date|acceptencoding|connection|cachecontrol|trace(?:parent|state)"
)


def with_plain_filters(values: Mapping[str, Secret | str], *, are_headers: bool) -> dict[str, Secret | str]:
    """Those that may choose records become text, which a fingerprint counts. It passes over what stays a secret."""

    def chooses(name: str, value: Secret) -> bool:
        letters = re.sub("[^a-z]", "", name.lower())
        is_idle = _CREDENTIAL.fullmatch(letters) or (are_headers and _IDLE_HEADER.fullmatch(letters))
        return not (value.is_reference or names_secret(name) or is_idle)

    return {
        name: value.name if isinstance(value, Secret) and chooses(name, value) else value
        for name, value in values.items()
    }
