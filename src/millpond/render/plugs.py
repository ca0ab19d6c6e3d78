"""`.plug` files: each names a plugin, whose files it renders into its own folder."""

from __future__ import annotations

import posixpath
from typing import NamedTuple

from millpond import hocon
from millpond.diagnostics import Diagnostic, Origin, ProjectError, suggest
from millpond.render.folder import VARIABLES_FILE, parents
from millpond.render.variables import Scope, Scopes, laid_over, strings


class Plug(NamedTuple):
    """One use of a plugin, with the values that it gives to it."""

    name: str
    plugin: str
    values: Scope
    origin: Origin


class GeneratedFile(NamedTuple):
    """A file that a plug generates."""

    template: str
    plug: Plug


class Expansion:
    """All plugs of a project, for one profile."""

    def __init__(self, scopes: Scopes, files: list[str], *, expand: bool) -> None:
        self.scopes = scopes
        self.outputs: dict[str, GeneratedFile] = {}
        self.problems: list[Diagnostic] = []
        self._plugins: dict[str, list[str]] = {}
        plugs = []
        for name in files:
            if expand and name.lower().endswith(".plug"):
                try:
                    plugs.append(self._read(name))
                except ProjectError as error:
                    self.problems += error.diagnostics
        self.files = [name for name in files if self._plugins.keys().isdisjoint(parents(name))]
        """The files on disk, less those of plugins that lie outside dot folders."""
        self._place(plugs)

    def scope(self, output: GeneratedFile, folder: str) -> Scope:
        """Highest first: the plug's values, the plugin's defaults, the variables of the plug's folder."""
        plug = output.plug
        scopes = self.scopes
        defaults = scopes.of(posixpath.dirname(output.template), plug.plugin)
        scope = scopes.of(posixpath.dirname(plug.name)).new_child()
        scope.maps[:1] = [*plug.values.maps, *defaults.maps[:-1]]  # The last holds the system variables again.
        return scopes.placed(scope, folder)

    def _read(self, name: str) -> Plug:
        scopes = self.scopes
        folder = posixpath.dirname(name)
        document = scopes.folder.variables(name)
        keys = document.keys()
        for key, origin in keys.items():
            if key not in ("run", "with", *document.referenced):
                hint = suggest(key, ("run", "with")) or "a plug has 'run' and 'with'; variables go inside 'with'"
                raise ProjectError(f"unknown key '{key}' in a plug", origin, hint)
        path = posixpath.splitext(name)[0]
        instance = strings({"PLUGIN_INSTANCE_NAME": posixpath.basename(path), "PLUGIN_INSTANCE_PATH": path})
        scope = scopes.placed(scopes.of(folder), folder).new_child(instance)
        fields = scopes.resolve(document, scope, document.referenced, ("with",)).fields
        run = fields.get("run")
        if not isinstance(run, hocon.Scalar):
            origin = keys.get("run", document.root.origin)
            raise ProjectError("this plug names no plugin", origin, 'write run: ".plugins/NAME"')
        plugin = self._plugin(run, name)
        values = self._values(fields.get("with"), keys.get("with", keys["run"]))
        return Plug(name, plugin, values.new_child(instance), keys["run"])

    def _values(self, given: hocon.Value | None, origin: Origin) -> Scope:
        given = given or hocon.Object({}, {}, origin)
        if not isinstance(given, hocon.Object):
            raise ProjectError("'with' must be a block of variables", origin)
        shared, block = self.scopes.split(given)
        values = Scope(shared)
        if profile := self.scopes.profile:
            if not block:
                hint = f"add '{profile} {{ ... }}' inside 'with'; an empty block will do"
                raise ProjectError(f"this plug has no values for the profile '{profile}'", origin, hint)
            return laid_over(values, block.fields)
        return values

    def _plugin(self, run: hocon.Scalar, plug: str) -> str:
        folder = self.scopes.folder
        plugin = folder.inner_name(run.text, "plugin", run.origin)
        if not plugin or plugin in parents(plug):
            raise ProjectError("a plug cannot lie inside the plugin that it runs", run.origin)
        if plugin not in self._plugins:
            try:
                self._plugins[plugin] = self._templates(plugin)
            except ProjectError as error:
                raise ProjectError(error.diagnostics[0].message, run.origin, error.diagnostics[0].hint) from None
        return plugin

    def _templates(self, plugin: str) -> list[str]:
        folder = self.scopes.folder
        if not folder.path(plugin).is_dir():
            known = [folder.name(path) for path in sorted(folder.path(".plugins").glob("*/"))]
            hint = suggest(plugin, known, listing="plugins") or "'run' names a folder, from the project's root"
            raise ProjectError(f"there is no plugin '{plugin}'", hint=hint)
        files = [name for name in folder.walk(plugin) if posixpath.basename(name) != VARIABLES_FILE]
        if nested := [name for name in files if name.lower().endswith(".plug")]:
            raise ProjectError(f"a plugin cannot hold a plug, but there is {nested[0]}", hint="share text as a partial")
        if not files:
            raise ProjectError(f"the plugin '{plugin}' holds no files")
        return [name for name in files if not name.endswith(".mustache")]

    def _place(self, plugs: list[Plug]) -> None:
        # Names are compared without case, as macOS and Windows do.
        files = {name.lower(): "the project" for name in self.files}
        folders = {folder.lower(): "the project" for name in self.files for folder in parents(name)}
        for plug in plugs:
            for template in self._plugins[plug.plugin]:
                name = posixpath.join(posixpath.dirname(plug.name), template[len(plug.plugin) + 1 :])
                folded = name.lower()
                rivals = [files.get(folded), folders.get(folded), *map(files.get, parents(folded))]
                if rival := next(filter(None, rivals), None):
                    message = f"this plug generates {name}, but {rival} already has something of that name"
                    self.problems.append(Diagnostic(message, plug.origin, "give the plug a folder of its own"))
                    continue
                self.outputs[name] = GeneratedFile(template, plug)
                files[folded] = plug.name
                for folder in parents(folded):
                    folders.setdefault(folder, plug.name)
