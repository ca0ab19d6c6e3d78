"""Packs projects into one file and unpacks them, with the exact file times that cursors hold."""

import os
import tarfile
from pathlib import Path

ARCHIVE = Path(__file__).with_name("lake-0.1.0.tar.gz")
MUTATIONS = Path(__file__).with_name("mutations-0.1.0.tar.gz")
_TIME = "MILLPOND.mtime_ns"  # tarfile's own time is a float, which drops nanoseconds.


def pack(folder, file=ARCHIVE):
    def without_owner(member):
        member.pax_headers = {_TIME: str((folder / member.name).stat().st_mtime_ns)}
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)

    with tarfile.open(file, "w:gz") as archive:
        for project in sorted(folder.iterdir()):
            archive.add(project, project.name, filter=without_owner)


def unpack(project, folder, file=ARCHIVE):
    with tarfile.open(file) as archive:
        members = [member for member in archive if Path(member.name).parts[0] == project]
        archive.extractall(folder, members, filter="data")
    for member in members:
        time = int(member.pax_headers[_TIME])
        os.utime(folder / member.name, ns=(time, time))
    return folder / project
