"""A finding about a project: where, what, and what to try."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from millpond.diagnostics.masking import mask_line, mask_urls
from millpond.diagnostics.origin import Origin
from millpond.diagnostics.wording import first_few

Severity = Literal["error", "warning", "note"]

_EXCERPT_WIDTH = 160
_LISTED_CHOICES = 30


@dataclass(frozen=True)
class Diagnostic:
    """An error, a warning or a note, with its place and a hint at what to try."""

    message: str
    origin: Origin | None = None
    hint: str | None = None
    severity: Severity = "error"
    stored_message: str | None = field(default=None, compare=False)
    """What a record keeps in place of a message that repeats the words of a library or of users' code."""

    @property
    def file(self) -> str | None:
        return self.origin.file if self.origin else None

    @property
    def line(self) -> int | None:
        return self.origin.line if self.origin else None

    @property
    def column(self) -> int | None:
        return self.origin.column if self.origin else None

    def to_json(self) -> dict[str, object]:
        place = {"file": self.file, "line": self.line, "column": self.column}
        hint = self.hint and mask_urls(self.hint)
        return {"severity": self.severity, "message": mask_urls(self.message), **place, "hint": hint}

    def __str__(self) -> str:
        lines = [f"{self.severity}: {mask_urls(self.message)}"]
        if self.origin:
            lines = [f"{self.origin}: {lines[0]}", *_excerpt(self.origin)]
            via = self.origin.source.via
            while via:
                lines.append(f"  used by {via}")
                via = via.source.via
        if self.hint:
            lines.append(f"  hint: {mask_urls(self.hint)}")
        return "\n".join(lines)


def _excerpt(origin: Origin) -> list[str]:
    line = origin.line_text.replace("\t", " ")
    before = origin.source.text[: origin.offset - origin.column + 1]
    text = mask_line(line, before)
    at = len(mask_line(line[: origin.column - 1], before))
    start = max(at - _EXCERPT_WIDTH // 2, 0) if len(text) > _EXCERPT_WIDTH else 0
    number = str(origin.line)
    return [f"  {number} | {text[start : start + _EXCERPT_WIDTH]}", f"  {' ' * len(number)} | {' ' * (at - start)}^"]


def errors_in(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [found for found in diagnostics if found.severity == "error"]


def suggest(word: str, choices: Iterable[str], *, listing: str | None = None, cutoff: float = 0.6) -> str | None:
    """A "did you mean" hint. With nothing as alike as `cutoff`, the choices follow `listing`, if that is given."""
    from difflib import get_close_matches

    by_folded = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), by_folded, n=1, cutoff=cutoff):
        return f"did you mean '{by_folded[close[0]]}'?"
    return f"{listing}: {first_few([*by_folded.values()], _LISTED_CHOICES)}" if listing and by_folded else None
