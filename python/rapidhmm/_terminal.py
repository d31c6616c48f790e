"""Text for a standard output that may not take Unicode, as a redirected one on Windows does not."""

from __future__ import annotations

import sys


def printable(text: str) -> str:
    """The text, with an escape for each character that standard output cannot encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if not "±".encode(encoding, "ignore"):
        # Both are three characters wide, so the columns of a table stay in line.
        text = text.replace(" ± ", "+/-")
    return text.encode(encoding, "backslashreplace").decode(encoding)
