"""Where a configuration is refused. docs/hocon.md states these figures."""

from millpond.diagnostics import Origin, ProjectError

NESTING = 100
SUBSTITUTION_CHAIN = 100
VALUES = 5_000_000
CHARACTERS_PER_VALUE = 20
INCLUDE_NESTING = 50
INCLUDES = 20_000
REPEATED_INCLUDE_CHARACTERS = 10_000_000


def too_deep(origin: Origin) -> ProjectError:
    return ProjectError(f"values are nested more than {NESTING} levels deep", origin)


def too_large(origin: Origin) -> ProjectError:
    return ProjectError(
        f"substitutions expand to more than {VALUES:,} values or {VALUES * CHARACTERS_PER_VALUE:,} characters",
        origin,
        "look for substitutions that each repeat the one before several times",
    )
