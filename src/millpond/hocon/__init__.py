"""HOCON, JSON and Java properties, to values that keep their origin."""

from millpond.hocon.files import parse_file, read_source
from millpond.hocon.output import to_masked_json, to_python
from millpond.hocon.overrides import from_python, parse_override
from millpond.hocon.parser import Includer, parse
from millpond.hocon.resolver import resolve
from millpond.hocon.syntax import Document
from millpond.hocon.values import Array, Object, Scalar, Value

__all__ = [
    "Array",
    "Document",
    "Includer",
    "Object",
    "Scalar",
    "Value",
    "from_python",
    "parse",
    "parse_file",
    "parse_override",
    "read_source",
    "resolve",
    "to_masked_json",
    "to_python",
]
