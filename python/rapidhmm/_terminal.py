"""Text for a standard output that may not take Unicode, as a redirected one on Windows does not."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """The text, with an escape for each character that standard output cannot encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if not "±".encode(encoding, "ignore"):
        # Both are three characters wide, so the columns of a table stay in line.
        text = text.replace(" ± ", "+/-")
    return text.encode(encoding, "backslashreplace").decode(encoding)


def tabulated(header: Sequence[str], rows: Iterable[Sequence[object]], most: int = 40) -> str:
    """A table as aligned text. A column with nothing in it is left out, as are the rows after `most`."""
    listed = list(rows)
    columns = [
        [name, *("" if one is None else f"{one:.4g}" if isinstance(one, float) else str(one) for one in own)]
        for name, *own in zip(header, *listed[:most], strict=True)
    ]
    padded = [[cell.rjust(max(map(len, own))) for cell in own] for own in columns if any(own[1:])]
    lines = ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
    return printable("\n".join(lines + [f"and {len(listed) - most} more rows"] * (len(listed) > most)))
