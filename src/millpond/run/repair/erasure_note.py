"""The note of an erasure that has begun. It holds no erased value, and goes when the erasure is done."""

from __future__ import annotations

import json
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from millpond.diagnostics import RunError, refuse_newer

VERSION = 1


class ErasureNote(NamedTuple):
    """What a second attempt cannot find out again, as the rows that told it are gone."""

    start: str
    condition_digest: str
    changing: list[str]
    """The data objects from which rows go. Their readers had taken in all of them."""
    followed: list[str]
    """The data objects in which the rows could be recognised."""
    blocked: list[str]
    """The data objects that no run may use until their marks tell of the erasure."""

    @staticmethod
    def path(state: Path, profile: str) -> Path:
        return state / "erasures" / f"{quote(profile, safe='')}.json"

    @classmethod
    def read(cls, state: Path, profile: str) -> ErasureNote | None:
        path = cls.path(state, profile)
        try:
            stored = json.loads(path.read_text("utf-8"))
            refuse_newer(stored.pop("version"), VERSION, path)
            return cls(**stored)
        except FileNotFoundError:
            return None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise RunError(f"{path} is damaged: {error}", hint="delete it, and erase again") from error

    def text(self) -> str:
        return json.dumps({"version": VERSION, **self._asdict()})

    def unfinished(self) -> RunError:
        hint = f"finish it: run millpond erase {self.start} again, with the same --where"
        return RunError(f"an erasure from '{self.start}' was interrupted", hint=hint)


def refuse_during_erasure(state: Path, profile: str, ids: Collection[str]) -> None:
    """Raises if an interrupted erasure has left one of these data objects with marks that do not fit its inputs."""
    if (note := ErasureNote.read(state, profile)) and not set(note.blocked).isdisjoint(ids):
        raise note.unfinished()
