"""Java's common system properties, which configuration that was written for the JVM substitutes."""

from __future__ import annotations

import os
from pathlib import Path


def system_property(name: str) -> str | None:
    """The value that a JVM on this machine would have. None for any other name."""
    match name:
        case "user.home":
            return str(Path.home())
        case "user.dir":
            return str(Path.cwd())
        case "user.name":
            import getpass

            return getpass.getuser()
        case "java.io.tmpdir":
            import tempfile

            return tempfile.gettempdir()
        case "os.name":
            return os.uname().sysname.replace("Darwin", "Mac OS X")
        case "os.version":
            return os.uname().release
        case "os.arch":
            return {"x86_64": "amd64", "arm64": "aarch64"}.get(os.uname().machine, os.uname().machine)
    constants = {"file.separator": os.sep, "path.separator": os.pathsep, "line.separator": os.linesep}
    return {**constants, "file.encoding": "UTF-8"}.get(name)
