"""What the workers do with the user's own partitions: survey them, split them up and add results."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from .._table.request import Options
from .._table.sources import as_sequences
from .._table.table import Table
from .._typing import AnyArray
from .plan import firsts

#: About how many rows of a partition its checksums cover.
_CHECKED_ROWS = 100


class Piece(NamedTuple):
    """Some rows of a frame's partition, or some sequences of a bag's."""

    partition: int
    #: Their places in the partition.
    places: AnyArray | range
    content: Any


class Survey(NamedTuple):
    """What the caller learns of one partition."""

    sample: Piece
    #: The length of each sequence, or of the part of it that lies here.
    lengths: AnyArray
    #: The group columns of each sequence's first row, if a frame has any.
    keys: Any
    #: What a frame's partition must show when it is computed again.
    checksums: dict[str, int]


def table_of(pieces: Sequence[Piece], options: Options) -> Table:
    """The table of these pieces end to end, whose messages point into the partitions."""
    is_bag = isinstance(pieces[0].content, list)
    if is_bag:
        items = [item for piece in pieces for item in piece.content]
        if isinstance(items[0], Number):
            raise ValueError("each item of a bag must be a whole sequence, not one number")
        content: Any = as_sequences(items)
    else:
        import pandas

        content = pandas.concat([piece.content for piece in pieces]) if pieces[1:] else pieces[0].content

    def place(row: int) -> str:
        ends = content.lengths.cumsum() if is_bag else None
        entry = row if ends is None else int(np.searchsorted(ends, row, "right"))
        within = "" if ends is None else f", row {row - ends[entry] + content.lengths[entry]}"
        for piece in pieces:
            if entry < len(piece.places):
                break
            entry -= len(piece.places)
        return f"partition {piece.partition}, {'sequence' if is_bag else 'row'} {piece.places[entry]}{within}"

    return Table(content, options, place)


def grouped(number: int, partition: Any, options: Options) -> Table:
    """The table of a partition, of which nothing but its sequences is asked."""
    only_groups = Options(schema=options.schema, purpose="decode", groups=options.groups, order="rows")
    return table_of([Piece(number, range(len(partition)), partition)], only_groups)


def survey(number: int, partition: Any, options: Options, sampled_rows: int) -> Survey | None:
    """The sequences of a partition and a sample of its rows; None if it is empty."""
    if not len(partition):
        return None
    table = grouped(number, partition, options)
    lengths = np.array(table.lengths())
    if isinstance(partition, list):
        count = 1 + int(np.searchsorted(lengths.cumsum()[:-1], sampled_rows))
        heads = [_head(item, sampled_rows) for item in partition[:count]]
        return Survey(Piece(number, range(count), heads), lengths, None, {})

    rows = np.arange(min(len(partition), sampled_rows))
    if options.rest and len(rows) < len(partition):
        rows = np.union1d(rows, _rows_that_show_variety(partition))
    keys = None
    if groups := table.names("groups"):
        starts = firsts(lengths) if table.order is None else table.order[firsts(lengths)]
        keys = _with_columns(partition, groups).iloc[starts]
    return Survey(Piece(number, rows, partition.iloc[rows]), lengths, keys, checksums(partition))


def checksums(partition: Any) -> dict[str, int]:
    """For each column of a frame, a checksum of its length and of values from all over it."""
    rows = partition.iloc[:: len(partition) // _CHECKED_ROWS + 1]
    columns = (rows if rows.ndim == 2 else rows.to_frame()).items()
    return {str(name): zlib.crc32(repr([len(partition), *values]).encode()) for name, values in columns}


def check_unchanged(partition: Any, expected: Mapping[str, int]) -> None:
    """Fails if a frame's partition has come out differently this time, as it may after a shuffle."""
    if expected and not expected.items() <= checksums(_with_columns(partition, [*expected])).items():
        raise ValueError(
            "the frame gives other rows, or another order, each time it is computed; persist() it first"
        )


def split(
    number: int,
    partition: Any,
    options: Options,
    columns: Sequence[str],
    homes: AnyArray,
    expected: Mapping[str, int],
) -> dict[int, Piece]:
    """The piece of a partition that goes to each shard, given the shard of each of its sequences."""
    check_unchanged(partition, expected)
    is_bag = isinstance(partition, list)
    content = partition if is_bag else _with_columns(partition, columns)
    if (homes == homes[0]).all():
        return {int(homes[0]): Piece(number, range(len(partition)), content)}
    shards = homes if is_bag else homes[sequence_of_each_row(grouped(number, partition, options))]
    by_shard = shards.argsort(kind="stable")
    return {
        int(shards[own[0]]): Piece(
            number, own, [content[item] for item in own] if is_bag else content.iloc[own]
        )
        for own in np.split(by_shard, np.flatnonzero(np.diff(shards[by_shard])) + 1)
    }


def sequence_of_each_row(table: Table) -> AnyArray:
    lengths = table.lengths()
    at_positions = np.repeat(np.arange(len(lengths)), lengths)
    if table.order is None:
        return at_positions
    at_rows = np.empty_like(at_positions)
    at_rows[table.order] = at_positions
    return at_rows


def in_place(*results: Piece) -> Any:
    """The results for all pieces of one partition, in the order of its rows or of its items."""
    if not results:
        return []
    order = np.concatenate([piece.places for piece in results]).argsort(kind="stable")
    if isinstance(results[0].content, list):
        sequences = [sequence for piece in results for sequence in piece.content]
        return [sequences[entry] for entry in order]
    return np.concatenate([piece.content for piece in results])[order]


def with_checksums(expected: Mapping[str, int], *results: Piece) -> tuple[Mapping[str, int], Any]:
    """The results for a frame's partition, with the checksums of the rows that they belong to."""
    return expected, in_place(*results)


def with_index(partition: Any, answer: tuple[Mapping[str, int], Any], states: int | None) -> Any:
    """A frame's results as a series of states, or as a frame of the probabilities of this many states."""
    import pandas

    expected, results = answer
    check_unchanged(partition, expected)
    if states is None:
        return pandas.Series(results, partition.index, np.int64, name="state")
    names = [f"p_{state}" for state in range(states)]
    return pandas.DataFrame(np.reshape(results, (-1, states)), partition.index, names, float)


def unchanged(partition: Any) -> Any:
    return partition


def _head(item: Any, rows: int) -> Any:
    return (
        {name: column[:rows] for name, column in item.items()} if isinstance(item, Mapping) else item[:rows]
    )


def _with_columns(partition: Any, names: Sequence[str]) -> Any:
    """A frame's columns of these names, with its index. A series is its own only column."""
    return partition.loc[:, partition.columns.astype(str).isin(names)] if partition.ndim == 2 else partition


def _rows_that_show_variety(partition: Any) -> AnyArray:
    """For each column, the row of its first value and of the first that differs, so that a sample looks
    constant or empty only if the column is."""
    rows = []
    for _, column in (partition if partition.ndim == 2 else partition.to_frame()).items():
        is_present = column.notna().to_numpy()
        first = int(is_present.argmax())
        if is_present[first] and np.ndim(column.iloc[first]) == 0:
            rows += [
                first,
                int((is_present & column.ne(column.iloc[first]).fillna(False).to_numpy(bool)).argmax()),
            ]
    return np.array(rows, np.intp)
