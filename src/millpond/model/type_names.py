"""Tells a misspelled type from one that Millpond does not have."""

from __future__ import annotations

from difflib import get_close_matches

from millpond.diagnostics import Diagnostic, Origin
from millpond.model import aliases, registry


def explain_unknown_type(kind: str, written: str, origin: Origin) -> tuple[Diagnostic, bool]:
    """What to say about a type that the registry does not have, and whether that is a mistake in the project."""
    name = registry.type_name(written)
    ours = list(registry.TYPES.get(kind, ()))
    lacking = registry.LACKING.get(kind, ())
    if name not in lacking and "." not in name:
        if other := next((other for other, types in registry.TYPES.items() if name in types), None):
            return Diagnostic(f"{name} is a type of {other}, not of {kind}", origin, f"types: {', '.join(ours)}"), True
        spellings = [*ours, *lacking, *(old for old, new in aliases.TYPES.items() if new in ours)]
        if meant := _near_miss(name, spellings):
            return Diagnostic(f"unknown {kind} type '{name}'", origin, f"did you mean '{meant}'?"), True
    hint = f"write it in Python, as a class with the entry point '{name}' in the group {registry.ENTRY_POINTS}"
    return Diagnostic(f"Millpond has no {kind} type {name}", origin, hint), False


def _near_miss(name: str, known: list[str]) -> str | None:
    by_folded = {candidate.lower(): candidate for candidate in known}
    name = name.lower()
    for candidate in get_close_matches(name, by_folded, n=3, cutoff=0.6):
        # Types share long endings such as FileDataObject, so only what differs can tell a slip from another name.
        start = _shared_start(name, candidate)
        end = _shared_start(name[start:][::-1], candidate[start:][::-1])
        mine, theirs = (len(word) - start - end for word in (name, candidate))
        if max(mine, theirs) <= 2 or mine == 0 or (start > 2 and get_close_matches(name, [candidate], cutoff=0.85)):
            return by_folded[candidate]
    return next((full for folded, full in by_folded.items() if name and folded.startswith(name)), None)


def _shared_start(one: str, other: str) -> int:
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
