"""`.deploy.conf`: what a deploy is to do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Literal, TypeAlias

from millpond import hocon
from millpond.diagnostics import Diagnostic, ProjectError, suggest
from millpond.model import Settings
from millpond.model.building import Builder
from millpond.render import Tree

FILE = ".deploy.conf"
DEFAULT_PROFILE = "default"
"""What the profile is called in a project that declares none."""
COMMANDS = ("start", "replay", "kill", "suspend", "resume")
STARTS = {"start", "replay"}

Target: TypeAlias = Literal["local", "oozie"]
LOCAL: Target = "local"


class TargetSettings(Settings):
    """What a deploy to one target does."""

    autodeploy: str | None = None
    """The profile that a push deploys."""
    coordinators: Mapping[str, str] = {}
    """For each coordinator's name, commands to run in order, such as `"kill,start"`."""
    every_push: bool = False
    """Every push deploys, whatever `done` says, and the hook commits nothing."""
    done: bool = False
    """A push deploys only while this is false. A successful deploy sets it."""
    errors: tuple[str, ...] = ()
    """What went wrong in the last deploy on push."""

    def _written(self) -> Iterator[tuple[str, str, str]]:
        return (("coordinators", name, text) for name, text in self.coordinators.items())

    def commands(self) -> dict[str, list[str]]:
        return {name: _words(text) for _, name, text in self._written()}

    def about(self, name: str, message: str, hint: str | None) -> Diagnostic:
        field = next(field for field, written, _ in self._written() if written == name)
        return Diagnostic(message, self.origin_of(field, name), hint)

    def problems(self) -> Iterator[Diagnostic]:
        for name, words in self.commands().items():
            for word in words:
                if word not in COMMANDS:
                    yield self.about(name, f"unknown command '{word}'", suggest(word, COMMANDS, listing="commands"))
                elif word == "replay" and self.every_push:
                    hint = "replay once with millpond deploy, from a commit without everyPush"
                    yield self.about(name, "with everyPush, every push would replay it from its start", hint)
        if self.every_push and not self.autodeploy:
            yield self.problem("every_push", "everyPush needs a profile to deploy", "name it in autodeploy")


class LocalTargetSettings(TargetSettings):
    """What a deploy to this machine does."""

    schedules: Mapping[str, str] = {}
    """For each schedule's name, commands to run in order. `coordinators` means the same here."""

    def _written(self) -> Iterator[tuple[str, str, str]]:
        yield from super()._written()
        yield from (("schedules", name, text) for name, text in self.schedules.items())


class Targets(Settings):
    local: LocalTargetSettings | None = None
    oozie: TargetSettings | None = None
    not_secret: tuple[str, ...] = ()
    """Keys and variables that look like credentials, and that a release may carry all the same."""


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def read_targets(tree: Tree) -> dict[Target, TargetSettings]:
    """The settings of each target that `.deploy.conf` names, which may be none."""
    targets = _read(tree)
    found: dict[Target, TargetSettings | None] = {"local": targets.local, "oozie": targets.oozie}
    return {target: settings for target, settings in found.items() if settings}


def harmless_names(tree: Tree) -> tuple[str, ...]:
    return _read(tree).not_secret


def _read(tree: Tree) -> Targets:
    if not tree.source(FILE):
        return Targets()
    document = tree.document(FILE)
    config = hocon.resolve([document], env={})
    builder = Builder(tree.root)
    for key, origin in config.key_origins.items():
        if key != "deploy" and key not in document.referenced:
            hint = suggest(key, ["deploy"]) or "everything here goes inside deploy.local or deploy.oozie"
            builder.diagnostics.append(Diagnostic(f"unknown key '{key}'", origin, hint))
    block = config.fields.get("deploy")
    targets = builder.build(Targets, block, config.key_origins["deploy"]) if block else None
    if builder.diagnostics:
        raise ProjectError(builder.diagnostics)
    return targets or Targets()
