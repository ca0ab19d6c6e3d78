"""The keywords of the Python API are the options of the commands."""

import inspect
from dataclasses import fields

import pytest

from millpond import Project
from millpond.api.transport.server import ServeOptions
from millpond.run.options import RunOptions


@pytest.mark.parametrize(("method", "options"), [(Project.run, RunOptions), (Project.serve, ServeOptions)])
def test_every_option_is_a_documented_keyword_with_the_same_default(method, options):
    parameters = inspect.signature(method).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items() if name not in ("self", "observer")}
    # A sandbox is part of the workspace, and only a served release passes on its socket.
    shared = {name: default for name, default in defaults.items() if name != "sandbox"}
    assert shared == {field.name: field.default for field in fields(options) if field.name != "listener"}
    assert [name for name in defaults if f" {name}: " not in method.__doc__] == []
