"""Small files that several processes share, and the locks around them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from millpond.diagnostics import RunError
from millpond.engines.locks import lock, try_lock


@contextmanager
def pid_lock(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Holds a lock file, which it creates and fills with this process's id. Yields whether it got the lock."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a")
    with file:
        if wait:
            lock(file)
        if got := wait or try_lock(file):
            file.truncate(0)
            print(os.getpid(), file=file, flush=True)  # For whoever has to find the holder.
        yield got


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write {error.filename or path}: {error.strerror}") from None


class JsonRecord(BaseModel):
    """A JSON file that is replaced whole. An absent one reads as the defaults."""

    version: Literal[1] = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return cls()
        except OSError as error:
            raise RunError(f"cannot read {path}: {error.strerror}") from None
        except ValidationError:
            raise RunError(f"{path} is damaged, or comes from another version of Millpond") from None

    def write(self, path: Path) -> None:
        draft = path.with_name(f"{path.name}.draft")
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("w", encoding="utf-8") as file:
                file.write(self.model_dump_json(indent=1))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)

    @classmethod
    @contextmanager
    def editing(cls, path: Path) -> Iterator[Self]:
        with pid_lock(path.with_suffix(".lock")):
            record = cls.read(path)
            before = record.model_dump_json()
            yield record
            if record.model_dump_json() != before:
                record.write(path)
