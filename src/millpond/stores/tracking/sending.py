"""Sending to a recipient that holds no mark, such as a web service, so that a later run sends nothing twice.

Each send is written to a log in the state folder before it starts, and again when it has ended. A send with no end
may or may not have arrived. The log goes once the action's mark is stored.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4, uuid5

from millpond.diagnostics import refuse_newer
from millpond.stores.files.disks.syncing import sync
from millpond.stores.store import Lake, Store
from millpond.stores.tracking.marks import Mark

VERSION = 1


class Recipient(Store):
    """A data object that cannot take back what it was sent, nor tell whether it has got it."""

    ignored_settings = "idempotent"

    idempotent: bool = False
    """It does no harm to send it the same data twice, so a send that may not have arrived is simply repeated."""

    @property
    def takes_repeats(self) -> bool:
        return self.idempotent


class SendLog:
    """What one writer has sent to a sink since its last mark."""

    def __init__(self, state: Path, lake: Lake, sink: Store, writer: str) -> None:
        """`writer` is the name of its mark."""
        name = hashlib.sha256(json.dumps([sink.address(lake), sink.id, writer]).encode()).hexdigest()[:32]
        self._path = state / "sends" / f"{name}.jsonl"
        self._id = uuid4()
        self._sent: set[str] = set()
        self._last: dict[str, Any] = {}
        with suppress(FileNotFoundError):
            for line in self._path.read_text("utf-8").splitlines():
                with suppress(ValueError):  # A line that was cut short was never acted on.
                    self._take(json.loads(line))

    @classmethod
    def of(cls, lake: Lake, sink: Store, mark: Mark | None) -> SendLog:
        """The log for a write that is being published with this mark."""
        return cls(lake.state or lake.scratch.folder(), lake, sink, mark.action if mark else "")

    @property
    def in_doubt(self) -> str | None:
        """The name of a send that may or may not have arrived."""
        return self._last["name"] if self._last.get("outcome") == "unknown" else None

    @property
    def earned_mark(self) -> Mark | None:
        """The mark of a write whose last send has arrived."""
        is_complete = self._last.get("outcome") == "arrived" and self._last["mark"]
        return Mark(*self._last["mark"]) if is_complete else None

    def has_arrived(self, digest: str) -> bool:
        return digest in self._sent

    def key(self, digest: str) -> str:
        """An idempotency key, which is the same in each attempt at one write, and differs in the next write."""
        return str(uuid5(self._id, digest))

    @contextmanager
    def sending(self, name: str, digest: str, mark: Mark | None) -> Iterator[None]:
        """Surrounds one send. `mark` is given for the last of a write. After an exception, the send is in doubt."""
        self._add(name=name, digest=digest, mark=mark, outcome="unknown")
        sync([self._path, self._path.parent])
        yield
        self.settle(has_arrived=True)

    def settle(self, *, has_arrived: bool) -> None:
        """Notes what has become of the last send."""
        self._add(outcome="arrived" if has_arrived else "refused")

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def _add(self, **facts: Any) -> None:
        entry = {"version": VERSION, "id": self._id.hex, **facts}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps(entry))
        self._take(entry)

    def _take(self, entry: dict[str, Any]) -> None:
        refuse_newer(entry["version"], VERSION, str(self._path))
        self._id = UUID(entry["id"])
        self._last |= entry
        if entry["outcome"] == "arrived":
            self._sent.add(self._last["digest"])
