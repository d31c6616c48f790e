"""The choice of the kind of table that suits an input."""

from __future__ import annotations

from typing import Any

from ._native import Data
from ._table import Options, PlainTable, Table, is_remote
from ._typing import Keywords, Observations


def read(X: Observations, keywords: Keywords, allow_remote: bool = False, **options: Any) -> Table:
    """The table of an input, given the user's keywords and the call's own `Options`.

    A Dask collection is refused unless `allow_remote` is set.
    """
    for name in keywords:
        if name not in Keywords.__optional_keys__:
            raise TypeError(
                f"unexpected keyword {name!r}; the data take {', '.join(Keywords.__annotations__)}"
            )
    wanted = Options(**options, **keywords)
    takes_all = wanted.as_given and wanted.purpose == "fit" and not (keywords or wanted.columns)
    if takes_all and (data := Data.plain(X, wanted.lengths)) is not None:
        return PlainTable(X, wanted, data)
    if allow_remote and is_remote(X):
        from ._distributed import RemoteTable

        return RemoteTable(X, wanted)
    return Table(X, wanted)
