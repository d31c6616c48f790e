"""Printing where standard output is not UTF-8, as on Windows when it goes to a file or a pipe."""

import contextlib
import io

import numpy as np
import pytest

import rapidhmm as rh


@pytest.mark.parametrize(
    ("encoding", "error", "name"),
    [
        ("utf-8", " ± ", "débit 流"),
        ("cp1252", " ± ", r"débit \u6d41"),
        ("cp932", " ± ", r"d\xe9bit 流"),
        ("cp866", "+/-", r"d\xe9bit \u6d41"),
        ("ascii", "+/-", r"d\xe9bit \u6d41"),
    ],
)
def test_a_summary_prints_on_any_code_page(encoding, error, name):
    table = {"débit 流": np.random.default_rng(0).normal(np.repeat([0, 5, 0, 5], 25))}
    summary = rh.HMM(2, random_state=0).fit(table).summary(table)
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as output:
        print(summary, flush=True)
    printed = output.buffer.getvalue().decode(encoding)
    assert name in printed and printed.count(error) == summary.text.count(" ± ") > 0
    assert "débit 流" in summary.text
