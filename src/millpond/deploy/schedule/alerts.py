"""Tells somebody that a scheduled run has failed."""

from __future__ import annotations

import json
import os
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

from millpond.diagnostics import RunError

_COMMAND_SECONDS = 300
_PAUSES = (0, 1, 5)


def run_command(command: tuple[str, ...], report: Mapping[str, str], folder: Path) -> None:
    """The report is its input and its environment, and never part of a command line."""
    env = {f"MILLPOND_{key.upper()}": value.replace("\0", "") for key, value in report.items()}
    try:
        subprocess.run(
            command,
            input=json.dumps(report).encode(),
            env=os.environ | env,
            cwd=folder,
            timeout=_COMMAND_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise RunError(f"the onFailure command failed: {error}") from None


def post(url: str, report: Mapping[str, str]) -> None:
    """No message names the URL: for many services, it is the credential."""
    import httpx

    for pause in _PAUSES:
        time.sleep(pause)
        try:
            response = httpx.post(url, json=dict(report), timeout=30)
        except (httpx.RequestError, httpx.InvalidURL) as error:
            cause = f"could not be reached ({type(error).__name__})"
            continue
        if response.is_success:
            return
        cause = f"answered {response.status_code}"
        if not response.is_server_error and response.status_code != httpx.codes.TOO_MANY_REQUESTS:
            break
    raise RunError(f"the onFailure webhook {cause}")
