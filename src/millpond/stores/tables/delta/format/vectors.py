"""Deletion vectors: the positions of the rows that are still in a data file, but no longer in its table."""

from __future__ import annotations

import struct
from base64 import b85decode, b85encode
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase, digits
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote
from uuid import UUID, uuid4
from zlib import crc32

from millpond.diagnostics import RunError

if TYPE_CHECKING:
    from pyroaring import BitMap64

Descriptor = Mapping[str, Any]
"""The `deletionVector` of an action."""
_FILE_VERSION = b"\x01"
_MAGIC = struct.pack("<I", 1681511377)
_Z85 = f"{digits}{ascii_lowercase}{ascii_uppercase}.-:+=^!/*?&<>()[]{{}}@%$#"
_BASE85 = f"{digits}{ascii_uppercase}{ascii_lowercase}!#$%&()*+-;<=>?@^_`{{|}}~"
_UUID_CHARACTERS = 20


def file_name(descriptor: Descriptor | None) -> str | None:
    """The file that holds a vector, unless it is in the log itself."""
    if not descriptor or descriptor["storageType"] == "i":
        return None
    text = descriptor["pathOrInlineDv"]
    if descriptor["storageType"] == "p":
        return unquote(text)
    prefix = text[:-_UUID_CHARACTERS]
    name = f"deletion_vector_{UUID(bytes=_decoded(text[-_UUID_CHARACTERS:]))}.bin"
    return f"{prefix}/{name}" if prefix else name


def read(descriptor: Descriptor | None, content_of: Callable[[str], bytes], table: str) -> BitMap64:
    """The positions that a vector deletes; none if there is no vector."""
    from pyroaring import BitMap64

    if not descriptor:
        return BitMap64()
    size = descriptor["sizeInBytes"]
    if name := file_name(descriptor):
        start = descriptor.get("offset") or 0
        stored = content_of(name)[start : start + size + 8]
        data = stored[4:-4]
        is_whole = stored == _framed(data)
    else:
        data = _decoded(descriptor["pathOrInlineDv"])[:size]
        is_whole = True
    if is_whole and data.startswith(_MAGIC):
        positions = BitMap64.deserialize(data[len(_MAGIC) :])
        if len(positions) == descriptor["cardinality"]:
            return positions
    raise RunError(f"the deletion vector {name or 'in the log'} of '{table}' is damaged", hint="restore it")


def write(vectors: Sequence[BitMap64], staging: Path) -> list[Descriptor]:
    """Writes vectors into one new file, and gives their descriptors."""
    text = b85encode(uuid4().bytes).decode().translate(str.maketrans(_BASE85, _Z85))
    place = {"storageType": "u", "pathOrInlineDv": text}
    content = bytearray(_FILE_VERSION)
    descriptors: list[Descriptor] = []
    for positions in vectors:
        positions.run_optimize()
        data = _MAGIC + positions.serialize()
        descriptors.append({**place, "offset": len(content), "sizeInBytes": len(data), "cardinality": len(positions)})
        content += _framed(data)
    if descriptors:
        (staging / str(file_name(place))).write_bytes(content)
    return descriptors


def _framed(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data + struct.pack(">I", crc32(data))


def _decoded(text: str) -> bytes:
    return b85decode(text.translate(str.maketrans(_Z85, _BASE85)))
