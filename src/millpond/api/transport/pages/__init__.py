"""The pages for trying the API. They hold no data, and load nothing from anywhere else."""

from __future__ import annotations

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from string import Template

from starlette.requests import Request
from starlette.responses import HTMLResponse

_PART = re.compile(r"<!-- (\w+) -->(.*?)(?=<!--|\Z)", re.DOTALL)
"""In the file of one page, a comment names the slot of `page.html` that the markup after it fills."""


async def page(name: str, request: Request) -> HTMLResponse:
    html, policy = _assembled(name)
    return HTMLResponse(html, headers={"content-security-policy": policy, "x-content-type-options": "nosniff"})


@cache
def _assembled(name: str) -> tuple[str, str]:
    """The page as one file, and the policy that lets only its own style and script run."""
    style = _read("style.css")
    script = _read("shared.js") + _read(f"{name}.js")
    parts = {slot: markup.strip() for slot, markup in _PART.findall(_read(f"{name}.html"))}
    html = Template(_read("page.html")).substitute(parts, style=style, script=script)
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return html, policy


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
