"""Times `rapidhmm score` on CSV files of 10^7 rows, in turn with `pandas.read_csv` merely loading them."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import tables
from pandas import read_csv

ROWS, ROUNDS = 10**7, 11
PROGRAM = Path(sys.executable).with_name("rapidhmm")
EUROPEAN = {"separator": ";", "decimal_comma": True}


def shapes():
    """Each file's name, its columns, and how Polars writes it."""
    rng, row = np.random.default_rng(0), np.arange(ROWS)
    a, b, c, d = rng.normal(size=(4, ROWS)) + 3 * (row // 500 % 2)
    four, places = {"a": a, "b": b, "c": c, "d": d}, {"float_precision": 5}
    gappy = pl.Series(np.where(rng.random(ROWS) < 0.25, np.nan, b), nan_to_null=True)
    seconds = pl.Series(np.datetime64("2020-01-01", "ms") + 1000 * row)
    yield "1 column, whole numbers", {"a": (100 * a).astype(int)}, {}
    yield "1 column, 2 decimals", {"a": a}, {"float_precision": 2}
    yield "1 column, 5 decimals, CRLF", {"a": a}, places | {"line_terminator": "\r\n"}
    yield "1 column, up to 17 digits", {"a": a}, {}
    yield "1 column, 19 digits and an exponent", {"a": a}, {"float_precision": 18, "float_scientific": True}
    yield "a date and 1 column", {"time": seconds, "a": a}, places | {"datetime_format": "%F %T"}
    yield "1,000 groups and 1 column", {"id": row * 1000 // ROWS, "a": a}, places
    yield "the same, with the groups' rows interleaved", {"id": row % 1000, "a": a}, places
    yield "2 columns, quoted", {"a": a, "b": b}, places | {"quote_style": "always"}
    yield "2 columns, a quarter of one `NA`", {"a": a, "b": gappy}, places | {"null_value": "NA"}
    yield "2 columns, semicolons, up to 17 digits with decimal commas", {"a": a, "b": b}, EUROPEAN
    yield "4 columns, 5 decimals", four, places
    yield "the same, with semicolons and decimal commas", four, places | EUROPEAN


def seconds_of(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def compare(folder, columns, style):
    """The median seconds of the command and of pandas."""
    frame, group = pl.DataFrame(columns), ["--group", "id"] if "id" in columns else []
    frame.write_csv(folder / "all.csv", **style)
    frame.head(20_000).write_csv(folder / "head.csv", **style)
    dialect = {"sep": ";", "decimal": ","} if "separator" in style else {}

    def run(*arguments):
        subprocess.run([PROGRAM, *arguments, *group], cwd=folder, capture_output=True, check=True)

    run("fit", "head.csv", "--states", "2", "--family", "gaussian", "-o", "model.json")
    calls = lambda: run("score", "model.json", "all.csv"), lambda: read_csv(folder / "all.csv", **dialect)
    rounds = [[seconds_of(call) for call in calls] for _ in range(ROUNDS)]
    return map(statistics.median, zip(*rounds, strict=True))


def reading():
    """The time from start to exit, and for pandas in a running Python."""
    row = tables.table("CSV of 10⁷ rows", "`rapidhmm score`", "`pandas.read_csv` alone")
    with tempfile.TemporaryDirectory() as folder:
        for name, columns, style in shapes():
            row(name, *(f"{1e3 * seconds:.0f} ms" for seconds in compare(Path(folder), columns, style)))


if __name__ == "__main__":
    tables.run(__doc__, reading)
