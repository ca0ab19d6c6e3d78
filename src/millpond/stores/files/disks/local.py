"""This machine's file system, on which a folder can mostly be switched in one step."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from millpond.stores.files.arrivals import open_for_writing
from millpond.stores.files.disks import syncing
from millpond.stores.files.disks.disk import DirectoryEntry, Disk
from millpond.stores.files.disks.stamps import local_stamp

_UNSUPPORTED = {
    errno.EINVAL,
    errno.ENOTSUP,
    errno.ENOSYS,
    errno.EBUSY,
    errno.EXDEV,
    errno.EPERM,
    errno.EACCES,
    errno.EROFS,
}


class LocalDisk(Disk):
    """Reads and writes this machine's files."""

    def entry(self, path: str) -> DirectoryEntry | None:
        file = Path(path)
        return _entry(file) if file.exists() else None

    def entries(self, folder: str) -> list[DirectoryEntry]:
        found = []
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):  # It was taken away just now.
                    found.append(_entry(entry))
        return found

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def write(self, path: str, content: bytes) -> None:
        Path(path).write_bytes(content)

    def get(self, path: str, local: Path) -> None:
        shutil.copyfile(path, local)

    def put(self, local: Path, path: str) -> None:
        shutil.move(local, path)

    def make_folder(self, path: str) -> None:
        Path(path).mkdir(parents=True, exist_ok=True)

    def rename(self, path: str, to: str) -> None:
        shutil.move(path, to, copy_function=_copy_for_good)

    def delete(self, path: str) -> None:
        Path(path).unlink(missing_ok=True)

    def sync(self, paths: Collection[str]) -> None:
        syncing.sync(paths)

    def being_written(self, paths: Sequence[str]) -> Sequence[bool | None]:
        return open_for_writing(paths)

    def create(self, path: str, content: bytes) -> None:
        draft = Path(f"{path}-{uuid4().hex}")
        draft.write_bytes(content)
        syncing.sync([draft])  # Otherwise a power loss could leave the name without its content.
        try:
            os.link(draft, path)  # Unlike a lock, this holds between the clients of NFS.
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            if Path(path).exists():
                raise FileExistsError(path) from error
            draft.rename(path)
        finally:
            draft.unlink(missing_ok=True)


def _copy_for_good(path: str, to: str) -> None:
    """A move to another file system deletes the original right after this."""
    shutil.copy2(path, to)
    syncing.sync([to, Path(to).parent])


def _entry(file: Path | os.DirEntry[str]) -> DirectoryEntry:
    status = file.stat()
    return DirectoryEntry(file.name, status.st_size, status.st_mtime_ns, file.is_dir(), local_stamp(status))


def everything(folder: Path, prefix: str = "") -> Iterator[str]:
    """The names of all files, hidden ones too."""
    for entry in list(os.scandir(folder / prefix)):
        if entry.is_dir(follow_symlinks=False):
            yield from everything(folder, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name


def switch_at_once(
    folder: Path, staging: Path, new: Collection[str], remove: Collection[str], *, is_shared: bool
) -> bool:
    """False, with nothing changed, where the file system cannot. A folder that `is_shared` is not ours to swap."""
    known = {*new, *remove}
    try:
        if len(new) == len(known) == 1 and folder.exists():
            [name] = new
            syncing.sync([staging / name])
            (staging / name).rename(_with_parent(folder / name))
            return True
        if is_shared or folder.is_mount():
            return False
        if not folder.exists():
            _sync_staged(staging, new, new)
            staging.rename(folder)
            return True
        for name in set(everything(folder)) - known:
            os.link(folder / name, _with_parent(staging / name), follow_symlinks=False)
            known.add(name)
        shutil.copymode(folder, staging)
        _sync_staged(staging, new, known.difference(remove).union(new))
        _exchange(staging, folder)
    except OSError as error:
        if error.errno in _UNSUPPORTED:
            return False
        raise
    for name in set(everything(staging)) - known:  # Somebody delivered it just now.
        (staging / name).rename(_with_parent(folder / name))
    return True


def _sync_staged(staging: Path, new: Collection[str], names: Collection[str]) -> None:
    """Syncs the new files, and the folders of all names. The switch itself may then be lost, but only as a whole."""
    folders = {parent for folder in {os.path.dirname(name) for name in names} for parent in Path(folder, "-").parents}  # noqa: PTH120
    syncing.sync([staging / name for name in (*new, *map(str, folders))])


def _with_parent(path: Path) -> Path:
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True)
    return path


def _exchange(one: Path, other: Path) -> None:
    """Swaps two folders in one step, for which Python has no call of its own."""
    import ctypes

    libc, here, swap = ctypes.CDLL(None, use_errno=True), -100, 2  # AT_FDCWD; RENAME_EXCHANGE and RENAME_SWAP
    if hasattr(libc, "renameat2"):
        failed = libc.renameat2(here, bytes(one), here, bytes(other), swap)
    elif hasattr(libc, "renamex_np"):
        failed = libc.renamex_np(bytes(one), bytes(other), swap)
    else:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    if failed:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), str(other))
