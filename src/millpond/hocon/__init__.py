"""HOCON, JSON and Java properties, to values that keep their origin."""

from millpond.hocon.files import parse_file, read_source
from millpond.hocon.output import scalars, to_masked_json, to_python
from millpond.hocon.overrides import from_python, parse_override
from millpond.hocon.parser import EXTENSIONS, Includer, parse
from millpond.hocon.resolver import resolve
from millpond.hocon.syntax import Document
from millpond.hocon.values import Array, Object, Scalar, Value, value_at

__all__ = [
    "EXTENSIONS",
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
    "scalars",
    "to_masked_json",
    "to_python",
    "value_at",
]
