"""Sets `done` and `errors` in the text of `.deploy.conf`, leaving comments, layout and template tags."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence

from millpond.project.deployment.deploy_file import FILE, Target, TargetSettings

_TOKEN = re.compile(r'""".*?"{3,}|"(?:[^"\\]|\\.)*"|(?:#|//)[^\n]*|\{\{.*?\}\}+|\s+|.', re.DOTALL)
_FLAG = re.compile(r'"?(?:true|false|yes|no|on|off)"?(?=[ \t]*(?:[,}#\n]|//|$))')


def written_back(content: bytes, outcomes: Mapping[Target, tuple[TargetSettings, Sequence[str]]]) -> bytes:
    raw = content.decode("utf-8-sig")
    text = re.sub(r"\r\n?", "\n", raw)  # As it was read, so that offsets fit.
    edits: list[tuple[int, int, str]] = []
    appended = ""
    for target, (settings, errors) in outcomes.items():
        for key in ("done", "errors"):
            origin = settings.origin_of(key)
            is_written = bool(settings.written and key in settings.written.values)
            start = origin.offset if origin and origin.file == FILE and is_written else None
            value = _list(errors, _indent(text, start)) if key == "errors" else json.dumps(not errors)
            if start is not None and (end := _end_of_value(text, start)) and _follows_key(text, start, key):
                edits.append((start, end, value))
            elif is_written or (key == "done") != bool(errors):
                appended += f"deploy.{target}.{key}: {value}\n"  # In HOCON the last word counts.
    if appended:
        at = _end_of_root(text)
        edits.append((at, at, appended if text[:at].endswith("\n") else f"\n{appended}"))
    for start, end, value in sorted(edits, reverse=True):
        text = text[:start] + value + text[end:]
    return (text.replace("\n", "\r\n") if "\r\n" in raw else text).encode()


def _follows_key(text: str, start: int, key: str) -> bool:
    """Not so if a substitution brought the value from elsewhere."""
    return bool(re.search(rf'\b{key}"?\s*[:=]\s*\Z', text[:start]))


def _indent(text: str, start: int | None) -> str:
    line = text[:start].rpartition("\n")[2] if start is not None else ""
    return line[: len(line) - len(line.lstrip())]


def _list(errors: Sequence[str], indent: str) -> str:
    # The file is a template, so a message must open no tag.
    items = [json.dumps(error).replace("{", "\\u007b") for error in errors]
    return "[\n" + ",\n".join(f"{indent}  {item}" for item in items) + f"\n{indent}]" if items else "[]"


def _end_of_value(text: str, start: int) -> int | None:
    if flag := _FLAG.match(text, start):
        return flag.end()
    if text.startswith("[", start):
        return next((token.end() for token in _TOKEN.finditer(text, start) if token[0] == "]"), None)
    return None


def _end_of_root(text: str) -> int:
    tokens = [token for token in _TOKEN.finditer(text) if not re.match(r"\s|#|//|\{\{", token[0])]
    return tokens[-1].start() if tokens and tokens[0][0] == "{" else len(text)
