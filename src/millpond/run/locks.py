"""Makes runs that share a state folder take turns at each data object."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from millpond.run.signals import StopSignal


@contextmanager
def locking(state: Path, written: Collection[str], read: Collection[str], stop: StopSignal) -> Iterator[None]:
    """Waits for other runs that use these data objects. All take them in one order, so none waits for ever."""
    folder = state / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for id_ in sorted({*written, *read}):
            stop.lock(stack.enter_context((folder / id_).open("a+b", buffering=0)), shared=id_ not in written)
        yield
