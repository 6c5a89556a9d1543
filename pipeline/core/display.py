"""Tables, times and sizes as plain text."""

from collections.abc import Sequence

from .text import without_controls


def aligned(rows: Sequence[Sequence[str]], labels: int | None = None) -> list[list[str]]:
    """The cells, padded to their column's width. Columns after the first `labels` are figures, and set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust if labels is None or at < labels else str.rjust for at in range(len(widths))]
    return [[pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)] for row in rows]


def table(rows: Sequence[Sequence[str]]) -> str:
    return without_controls("\n".join("  ".join(row).rstrip() for row in aligned(rows)))


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes:02} min" if hours else f"{minutes} min"


def size(count: float) -> str:
    if count < 1e5:
        return f"{count / 1e3:.1f} kB"
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.{int(count < 1e7)}f} MB"
