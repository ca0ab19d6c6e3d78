"""Text functions that DuckDB lacks, or computes on bytes where Spark counts characters."""

from __future__ import annotations

import re
from urllib.parse import unquote_plus

_SOUNDS = dict(zip("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "01230127022455012623017202", strict=True))
_URL = re.compile(r"(?:([A-Za-z][A-Za-z0-9+.-]*):)?(?://([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#([^#]*))?")
_NOT_IN_URL = re.compile(r"[\s\x00-\x1f\x7f-\x9f\"<>\\^`{|}]|%(?![0-9a-fA-F]{2})")
_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_SERVER = re.compile(
    rf"(?:([^@]*)@)?(\[[0-9a-fA-F:.]+\]|\d+(?:\.\d+){{3}}|{_LABEL}\.?|(?:{_LABEL}\.)+(?=[A-Za-z]){_LABEL}\.?)(?::\d*)?"
)


def _places(text: str, part: str) -> list[int]:
    return [match.start() for match in re.finditer(f"(?={re.escape(part)})", text)]


def instr(text: str, part: str, start: int, occurrence: int) -> int:
    if occurrence < 1:
        raise ValueError(f"instr counts occurrences from 1, and this is {occurrence}")
    if not part:
        return 1
    if not start:
        return 0
    places = _places(text, part)
    found = [p for p in places if p >= start - 1] if start > 0 else [p for p in places[::-1] if p <= len(text) + start]
    return found[occurrence - 1] + 1 if occurrence <= len(found) else 0


def substring_index(text: str, delimiter: str, count: int) -> str:
    places = _places(text, delimiter)
    if abs(count) > len(places):
        return text
    return text[: places[count - 1]] if count > 0 else text[places[count] + len(delimiter) :]


def soundex(text: str) -> str:
    letters = text.encode().upper().decode("latin-1")
    if letters[:1] not in _SOUNDS:
        return text
    code = letters[0]
    last = _SOUNDS[letters[0]]
    for letter in letters[1:]:
        sound = _SOUNDS.get(letter, "0")
        if sound != "7":
            code += sound if sound not in ("0", last) else ""
            last = sound
    return code[:4].ljust(4, "0")


def levenshtein(left: str, right: str) -> int:
    row = list(range(len(right) + 1))
    for i, own in enumerate(left, 1):
        corner = row[0]
        row[0] = i
        for j, other in enumerate(right, 1):
            corner, row[j] = row[j], min(row[j] + 1, row[j - 1] + 1, corner + (own != other))
    return row[-1]


def jaro_winkler(first: str, second: str) -> float:
    left, right = (memoryview(text.encode("utf-16le")).cast("H") for text in (first, second))  # As Java counts.
    if left == right:
        return 1.0
    reach = max(max(len(left), len(right)) // 2 - 1, 0)
    taken: dict[int, int] = {}
    for i, letter in enumerate(left):
        near = range(max(i - reach, 0), min(i + reach + 1, len(right)))
        if (j := next((j for j in near if j not in taken and right[j] == letter), None)) is not None:
            taken[j] = letter
    if not (count := len(taken)):
        return 0.0
    swaps = sum(letter != right[j] for letter, j in zip(taken.values(), sorted(taken), strict=True)) / 2
    jaro = (count / len(left) + count / len(right) + (count - swaps) / count) / 3
    prefix = max(size for size in range(min(4, len(left), len(right)) + 1) if left[:size] == right[:size])
    return jaro + prefix * 0.1 * (1 - jaro)


def url_decode(text: str) -> str | None:
    return None if re.search("%(?![0-9a-fA-F]{2})", text) else unquote_plus(text)


def parse_url(url: str, part: str, ansi: bool) -> str | None:
    """By the rules of java.net.URI."""
    match = None if _NOT_IN_URL.search(url) else _URL.fullmatch(url)
    scheme, authority, path, query, fragment = match.groups() if match else (None,) * 5
    opaque = bool(scheme) and authority is None and not str(path).startswith("/")
    bare = not path and query is None and (opaque or (authority == "" and fragment is None))
    if not match or bare or (not opaque and re.search(r"[\[\]]|^[^/]*:", path or "")):
        if ansi:
            raise ValueError(f"'{url}' is not a URL")
        return None
    server = _SERVER.fullmatch(authority or "")
    user, host = server.groups() if server else (None, None)
    file = f"{path}?{query}" if query is not None else path
    parts = {"HOST": host, "PATH": path, "QUERY": query, "FILE": file, "AUTHORITY": authority or None, "USERINFO": user}
    return ({"PROTOCOL": scheme, "REF": fragment} | ({} if opaque else parts)).get(part)
