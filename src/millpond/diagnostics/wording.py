"""How messages and tables show counts, long lists and other people's text."""

from collections.abc import Sequence


def counted(number: int, noun: str = "row") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(items: Sequence[str], most: int, separator: str = ", ") -> str:
    return separator.join([*items[:most], "..."] if len(items) > most else items)


def shortened(text: str, most: int) -> str:
    return f"{text[:most]}..." if len(text) > most else text


def printable(text: str) -> str:
    """Data must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
