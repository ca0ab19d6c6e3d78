"""Digests and encodings from the standard library."""

from __future__ import annotations

import base64
import codecs
import hashlib
import hmac as keyed
import re
import zlib

_DIGESTS = ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")
_MARKS = {"utf-16": (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE), "utf-32": (codecs.BOM_UTF32_BE, codecs.BOM_UTF32_LE)}

crc32 = zlib.crc32


def sha2(data: bytes, bits: int) -> str | None:
    return hashlib.new(f"sha{bits or 256}", data).hexdigest() if bits in (0, 224, 256, 384, 512) else None


def hmac(key: bytes, message: bytes, algorithm: str) -> bytes:
    name = algorithm.lower().replace("-", "")
    if name not in _DIGESTS or not key:
        raise ValueError(f"hmac needs a key and one of {', '.join(_DIGESTS)}")
    return keyed.digest(key, message, name)


def to_base32(data: bytes) -> str:
    return base64.b32encode(data).decode()


def from_base32(text: str) -> bytes:
    if not re.fullmatch("[A-Z2-7]*=*", text):
        raise ValueError(f"'{text}' is not Base32")
    return base64.b32decode(text.rstrip("=") + "=" * (-len(text.rstrip("=")) % 8))


def encode(text: str, charset: str) -> bytes:
    """Java writes big-endian, with a byte order mark for UTF-16 only."""
    mark = codecs.BOM_UTF16_BE if charset == "utf-16" and text else b""
    return mark + text.encode(f"{charset}be" if charset in _MARKS else charset)


def mend_utf8(data: bytes) -> str:
    return data.decode(errors="replace")


def decode(data: bytes, charset: str) -> str:
    unmarked = charset in _MARKS and not data.startswith(_MARKS[charset])
    return data.decode(f"{charset}be" if unmarked else charset)
