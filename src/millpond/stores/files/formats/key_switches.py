"""Finds, from the two ends of a JSON file, the keys that may have taken the place of another within it."""

from __future__ import annotations

import io
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from statistics import median_low

from millpond.stores.files.formats.packing import open_bytes, packed_with
from millpond.stores.files.source_files import SourceFile

_KEY = re.compile(r'"([^"\\]{1,200})"\s*:')
_END_BYTES = 2**15
_CHUNK = 2**20
_MOST_NEW_KEYS = 20
"""So many that come after one are no new name for it, but data, such as ids."""


def successors(file: SourceFile, names: Collection[str]) -> dict[str, set[str]]:
    """For each of these keys that the file begins with, those that occur only after it. All are in lower case."""
    with open_bytes(file) as stream:
        keys = _keys(stream.read(_END_BYTES))
        counts = Counter(keys)
        usual = median_low(counts.values() or [0])
        late = set(keys[len(keys) * 3 // 4 :])
        # A key that comes and goes is optional, which spares unpacking the rest.
        if not (steady := [name for name in names if counts[name] and (counts[name] >= usual - 1 or name not in late)]):
            return {}
        if not packed_with(file.path):
            stream.seek(max(stream.tell(), Path(file.path).stat().st_size - _END_BYTES))
        keys += _keys(_end(stream))
    last = {key: place for place, key in enumerate(keys)}
    later = {name: set(keys[last[name] :]) - set(keys[: last[name] + 1]) for name in steady}
    return {name: new for name, new in later.items() if 0 < len(new) <= _MOST_NEW_KEYS}


def _keys(text: bytes) -> list[str]:
    return _KEY.findall(text.decode(errors="replace").lower())


def _end(stream: io.BufferedReader) -> bytes:
    end = b""
    while chunk := stream.read(_CHUNK):
        end = (end + chunk[-_END_BYTES:])[-_END_BYTES:]
    return end
