"""Encrypts and decrypts columns with AES, in SDLB's format."""

from __future__ import annotations

import os
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Any, ClassVar, Literal
from uuid import uuid4

from millpond.actions.keyed.keys import extended
from millpond.actions.step import Step
from millpond.actions.transformers.base import Transformer
from millpond.diagnostics import RunError, import_extra
from millpond.engines import Frame, trees
from millpond.model import Secret
from millpond.sql.types import STRING

Convert = Callable[[str | None], str | None]


class _Aes(Transformer):
    effect = "by column"
    default_name: ClassVar[str] = "encryptColumns"

    key: Secret
    """Text of 16, 24 or 32 bytes."""
    algorithm: Literal["GCM", "ECB"] = "GCM"
    """Under `ECB`, equal values look equal, so that they can be joined and historized."""

    def converted(self, step: Step, frame: Frame, field: str, *, encrypts: bool) -> Frame:
        import_extra("cryptography", extra="encryption")
        names = self.chosen(frame, field, listed=True).names
        values = {name: trees.cast(trees.column(name), STRING) for name in names}
        if step.context.phase == "Exec":
            if len(key := step.lake.secrets.reveal(self.key).encode()) not in (16, 24, 32):
                raise RunError(f"the key has {len(key)} bytes, but AES takes 16, 24 or 32", self.origin_of("key"))
            function = f"aes_{uuid4().hex[:8]}"
            step.engine.register_function(function, _cipher(key, self.algorithm, encrypts), STRING)
            values = {name: trees.call(function, value) for name, value in values.items()}
        return extended(step.engine, frame, values)


class EncryptColumnsTransformer(_Aes):
    """Replaces values by their AES cipher text, in Base64. Null stays null."""

    encrypt_columns: tuple[str, ...]
    """The columns, which become text."""

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        return self.converted(step, frame, "encrypt_columns", encrypts=True)


class DecryptColumnsTransformer(_Aes):
    """Undoes an EncryptColumnsTransformer."""

    decrypt_columns: tuple[str, ...]
    """The columns, which stay text."""

    def apply(self, step: Step, frame: Frame, name: str) -> Frame:
        return self.converted(step, frame, "decrypt_columns", encrypts=False)


def _cipher(key: bytes, algorithm: str, encrypts: bool) -> Convert:
    nonce_bytes = 128  # SDLB's choice.

    # It is sent to executors as it stands, so it must not use anything of Millpond's.
    def convert(text: str | None) -> str | None:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives import ciphers, padding
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        def through(stage: Any, data: bytes) -> bytes:
            return bytes(stage.update(data) + stage.finalize())

        if text is None:
            return None
        blocks = ciphers.Cipher(ciphers.algorithms.AES(key), ciphers.modes.ECB())
        pads = padding.PKCS7(128)
        if encrypts and algorithm == "GCM":
            nonce = os.urandom(nonce_bytes)
            return b64encode(nonce + AESGCM(key).encrypt(nonce, text.encode(), None)).decode()
        if encrypts:
            return b64encode(through(blocks.encryptor(), through(pads.padder(), text.encode()))).decode()
        try:
            data = b64decode(text, validate=True)
            if algorithm == "GCM":
                return AESGCM(key).decrypt(data[:nonce_bytes], data[nonce_bytes:], None).decode()
            return through(pads.unpadder(), through(blocks.decryptor(), data)).decode()
        except (InvalidTag, ValueError):
            raise ValueError("a value was not encrypted with this key and algorithm") from None

    return convert
