"""Which cluster a profile goes to, and where on it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from millpond.diagnostics import Diagnostic, ProjectError
from millpond.oozie.options import origin_of, system_options
from millpond.render import Tree

_URL = re.compile(r"https?://[^/\s:]+(:\d{1,5})?(/\S*)?|https?://\[[0-9a-f:]+\](:\d{1,5})?(/\S*)?", re.IGNORECASE)
_FILE_SYSTEM = re.compile(r"^\w+://[^/]*")
_WEBHDFS_PORT = 9870


@dataclass(frozen=True)
class Cluster:
    """The addresses of a Hadoop cluster, and the user to act as."""

    oozie_url: str
    webhdfs_url: str
    file_system: str
    """What Oozie calls the file system, such as `hdfs://name:8020`. Empty for its default."""
    user: str
    folder: str
    job_properties: dict[str, str]

    @classmethod
    def of(cls, tree: Tree) -> Cluster:
        oozie = system_options(tree, "oozie")
        hdfs = system_options(tree, "hdfs")
        default = hdfs.get("fs.defaultFS", "").rstrip("/")
        webhdfs = hdfs.get("webhdfs", "").rstrip("/").removesuffix("/webhdfs/v1") or _webhdfs(hdfs, default)
        user = oozie.get("user.name") or str(tree.variables()["CURRENT_USER"])
        folder = hdfs.get("dir", f"/user/{user}/millpond").rstrip("/")
        security = hdfs.get("hadoop.security.authentication", "simple")
        needs = [
            (_URL.fullmatch(oozie.get("uri", "")), "oozie.uri", 'Oozie\'s URL, like "http://host:11000/oozie"'),
            (_URL.fullmatch(webhdfs), "hdfs.webhdfs", 'the name node\'s URL, like "http://host:9870"'),
            (folder.startswith("/"), "hdfs.dir", 'an absolute path, like "/apps"'),
            (security.lower() == "simple", "hdfs.hadoop.security.authentication", "simple: Kerberos is not supported"),
        ]
        problems = [
            Diagnostic(f"to deploy to Oozie, sysoptions.{key} must be {what}", origin_of(tree, f"sysoptions.{key}"))
            for met, key, what in needs
            if not met
        ]
        if problems:
            raise ProjectError(Diagnostic(one.message, one.origin, "it is set in the root .conf") for one in problems)
        file_system = "" if default.startswith(("http", "webhdfs", "swebhdfs")) else default
        return cls(oozie["uri"], webhdfs, file_system, user, folder, oozie)


def _webhdfs(hdfs: dict[str, str], default: str) -> str:
    if address := hdfs.get("dfs.namenode.http-address"):
        return f"http://{address}"
    if re.fullmatch(r"hdfs://[\w.-]+(:\d+)?", default):
        return f"http://{urlsplit(default).hostname}:{_WEBHDFS_PORT}"
    return re.sub("^webhdfs:", "http:", re.sub("^swebhdfs:", "https:", default))


def plain_path(path: str) -> str:
    """Without its scheme and host."""
    return _FILE_SYSTEM.sub("", path)
