"""Text in aligned columns."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from millpond.diagnostics.wording import printable


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]], *, right: Collection[int] = ()) -> str:
    """`right` are the indexes of columns that hold numbers."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(_width(row[index]) for row in cells) for index in range(len(header))]
    cells.insert(1, ["-" * width for width in widths])

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - _width(cell))
        return padding + cell if index in right else cell + padding

    return "\n".join("  ".join(padded(index, cell) for index, cell in enumerate(row)).rstrip() for row in cells)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
