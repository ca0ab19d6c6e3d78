"""The git commands that releases and hooks need."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Collection, Mapping
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from millpond.diagnostics import ProjectError, RunError

_AUTHOR = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Millpond"), ("EMAIL", "millpond@localhost"))
}


class Commit(NamedTuple):
    """A git commit."""

    id: str
    time: datetime
    subject: str


class Repository:
    """The repository that holds the project at `folder`, or a bare one at `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        # A hook is given GIT_DIR=., which only holds in the folder where it starts.
        self._env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
        if not self.folder.is_dir():
            raise ProjectError(f"there is no folder {folder}")
        try:
            found = self.git("rev-parse", "--is-bare-repository", "--absolute-git-dir", "--show-prefix")
        except RunError as error:
            hint = "a release is named by its commit: run git init, git add and git commit"
            raise ProjectError(error.diagnostics[0].message, hint=hint) from None
        bare, git_folder, *prefix = found.split("\n")
        self.is_bare = bare == "true"
        self.git_folder = Path(git_folder)
        self.prefix = self.setting("folder") or "" if self.is_bare else "".join(prefix)
        """The project's folder inside the repository: empty, or ending in a slash."""

    def git(self, *arguments: str, env: Mapping[str, str] = {}, given: bytes = b"") -> str:
        try:
            done = subprocess.run(
                ["git", *arguments], cwd=self.folder, env={**self._env, **env}, input=given, capture_output=True
            )
        except FileNotFoundError:
            raise ProjectError("git is not installed") from None
        if done.returncode:
            cause = os.fsdecode(done.stderr).strip().removeprefix("fatal: ")
            raise RunError(f"git {arguments[0]}: {cause}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def ask(self, *arguments: str) -> str | None:
        """For commands that answer no by failing."""
        try:
            return self.git(*arguments)
        except RunError:
            return None

    def setting(self, name: str) -> str | None:
        return self.ask("config", "--local", "--get", f"millpond.{name}")

    def commit_id(self, revision: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def commit(self, revision: str) -> Commit:
        if not (id_ := self.commit_id(revision)):
            problem = "nothing is committed yet" if revision == "HEAD" else f"there is no commit '{revision}'"
            raise ProjectError(problem, hint="a release is made from a commit")
        time, _, subject = self.git("show", "-s", "--no-show-signature", "--format=%cI %s", id_).partition(" ")
        return Commit(id_, datetime.fromisoformat(time), subject)

    def deploy_branch(self, arriving: Collection[str] = ()) -> str:
        """The one that was set, or else the default branch. In a new repository, that may not be the one in use."""
        usual = self.usual_branches()
        present = (name for name in usual if name in arriving or self.commit_id(f"refs/heads/{name}"))
        return self.setting("branch") or next(present, usual[0])

    def usual_branches(self) -> list[str]:
        return list(dict.fromkeys([self.ask("branch", "--show-current") or "main", "main", "master"]))

    def names(self) -> tuple[str, str]:
        """The namespace and the name of the project, alike in a repository and in its clones."""
        if not self.is_bare and (origin := self.ask("config", "--get", "remote.origin.url")):
            is_remote = ":" in origin.partition("/")[0]
            path = re.sub(r"^\w+://[^/]*|^[^/:]+:", "", origin) if is_remote else self._top / origin
            place = Path(path if is_remote else os.path.realpath(path))
        else:
            place = self.git_folder if self.is_bare else Path(self._top.name)
        place = place.parent if place.name == ".git" else place
        name = "-".join([place.name.removesuffix(".git"), *self.prefix.split("/")[:-1]])
        return place.parent.name or "default", name

    @property
    def _top(self) -> Path:
        return Path(self.git("rev-parse", "--show-toplevel"))

    def uncommitted(self) -> tuple[list[str], list[str]]:
        """The project's changed files, and its new ones that are not ignored."""
        changed = self.git("diff", "--name-only", "--relative", "-z", "HEAD", "--", ".")
        new = self.git("ls-files", "--others", "--exclude-standard", "-z", "--exclude=.millpond")
        return changed.split("\0")[:-1], new.split("\0")[:-1]

    def export(self, commit: str, out: Path) -> None:
        """Writes the project's files as committed. Git itself refuses names that would leave `out`."""
        out.mkdir(parents=True)
        with TemporaryDirectory() as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_DIR": str(self.git_folder), "GIT_WORK_TREE": str(out)}
            if self.is_bare:  # A pushed .gitattributes must not set off the server's own filters.
                env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
            if self.ask("cat-file", "-t", f"{commit}:{self.prefix}") != "tree":
                raise ProjectError(f"commit {commit[:12]} has no folder {self.prefix}", hint="commit the project")
            self.git("read-tree", f"{commit}:{self.prefix}", env=env)
            self.git("checkout-index", "--all", env=env)

    def commit_file(self, parent: str, name: str, content: bytes, message: str) -> str:
        """Makes a commit that changes one file of the project, and moves no branch."""
        blob = self.git("hash-object", "-w", "--stdin", given=content)
        with TemporaryDirectory() as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.git("read-tree", parent, env=env)
            self.git("update-index", "--add", "--cacheinfo", f"100644,{blob},{self.prefix}{name}", env=env)
            tree = self.git("write-tree", env=env)
        return self.git("commit-tree", "--no-gpg-sign", "-p", parent, tree, env=_AUTHOR, given=message.encode())
