"""Data as people hold it."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import oracle as o
import rapidhmm as rh
from cases import CASES
from rapidhmm import hmm

each = pytest.mark.parametrize
COUNTS, SYMBOLS = CASES["poisson"], CASES["categorical"]
LETTERS = np.array(list("ACGT"))


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def frame(request):
    return request.param


def unaligned(X):
    return np.frombuffer(b"\0" + X.astype(float).tobytes(), float, offset=1).reshape(X.shape)


FORMS = {
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ["i1", "i2", "i4", "u1", "u2", "u4", "u8", "f2", "f4", "g", ">f8", ">i4", "O"]
    },
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, 1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "unaligned": unaligned,
    "lists": np.ndarray.tolist,
    "rows": list,
    "masked": np.ma.masked_array,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "polars": pl.DataFrame,
    "records": lambda X: np.rec.fromarrays(X.T),
}


@each("name", ["poisson", "categorical", "multinomial", "gaussian-full", "mixture-diag"])
def test_type_and_layout_change_no_bit(name):
    case = CASES[name]
    X = np.abs(case.simulate(90)[0]).round().astype(int)
    expected = case.built(n_iter=1).fit(X.astype(float))
    for form in FORMS.values():
        model = case.built(n_iter=1).fit(form(X))
        o.assert_parameters(model, o.read(expected), rtol=0)
        assert model.score(form(X)) == expected.log_likelihood_


@each("order", "CF")
@each("dtype", ["u1", "u2", "i4", "i8", "f4", "f8"])
def test_a_mapped_file_is_read_in_place(tmp_path, dtype, order):
    X = np.memmap(tmp_path / "counts", dtype, "w+", shape=(400_000, 2), order=order)
    X[:] = 3
    X.flags.writeable = False
    model = COUNTS.built(n_iter=1)
    model.fit(X[:100])
    tracemalloc.start()
    model.fit(X).score(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


@each("lengths", [[20, 20, 20], [10, 35, 15]])
def test_sequences_can_be_held_apart(lengths, frame):
    (X, _), model = COUNTS.simulate(60), COUNTS.built()
    parts = np.split(X, np.cumsum(lengths)[:-1])
    forms = [parts, tuple(parts), [part.tolist() for part in parts]]
    forms.append([frame({"a": part[:, 0], "b": part[:, 1]}) for part in parts])
    if len(set(lengths)) == 1:
        forms.append(np.stack(parts))
    for form in forms:
        assert_array_equal(model.score_sequences(form), model.score_sequences(X, lengths))
        assert_array_equal(model.predict_proba(form), model.predict_proba(X, lengths))
    with o.refused("takes no lengths"):
        model.score(parts, lengths)


def test_one_column_can_be_flat_or_a_series():
    X, model = SYMBOLS.simulate(30)[0], SYMBOLS.built()
    for form in X[:, 0], X[:, 0].tolist(), pd.Series(X[:, 0]), pl.Series("x", X[:, 0]):
        assert model.score(form) == model.score(X)
    assert model.score([pd.Series(X[:10, 0], name="a"), pd.Series(X[10:, 0], name="b")]) == model.score(
        X, [10, 20]
    )


@each(
    "keys",
    [np.array([7, 3, 5]), np.array(["b", "c", "a"]), np.array([0.5, -1, 2])],
    ids=["int", "text", "float"],
)
def test_groups_may_interleave_and_results_keep_the_inputs_order(frame, keys):
    (X, _), model = COUNTS.simulate(90), COUNTS.built(COUNTS.blurred())
    group = np.concatenate([[0, 1, 2], np.random.default_rng(0).integers(3, size=87)])
    table = frame({"a": X[:, 0], "id": keys[group], "b": X[:, 1]})
    parts = [X[group == number] for number in range(3)]
    assert_allclose(model.score_sequences(table, groups="id"), [model.score(part) for part in parts])
    assert model.score(X, groups=keys[group]) == model.score(table, groups="id")
    for method in model.predict, model.predict_proba, model.filter:
        assert_allclose(method(table, groups="id")[group == 1], method(parts[1]), atol=1e-12)
    paths = model.sample_paths(table, groups="id", n=2000, random_state=0)
    assert_allclose(paths.mean(0), model.predict_proba(table, groups="id")[:, 1], atol=0.05)


def test_several_columns_can_tell_sequences_apart(frame):
    X = SYMBOLS.simulate(8)[0][:, 0]
    table = frame({"who": list("aabbaabb"), "day": [1, 1, 1, 1, 2, 2, 1, 1], "x": X})
    expected = SYMBOLS.built().score(X[[0, 1, 2, 3, 6, 7, 4, 5]], [2, 4, 2])
    assert SYMBOLS.built().score(table, groups=["who", "day"]) == expected


def test_a_fitted_model_finds_its_columns_and_groups_by_name(frame):
    X, _ = COUNTS.simulate(100)
    days = np.datetime64("2020-01-01", "ms") + np.arange(100) * np.timedelta64(1, "D")
    columns = {"day": days, "a": X[:, 0], "b": X[:, 1], "id": np.arange(100) // 50}
    model = COUNTS.fresh().fit(frame(columns), groups="id")
    assert model.feature_names_in_.tolist() == ["a", "b"]
    shuffled = frame({"note": ["x"] * 100} | dict(reversed(columns.items())))
    assert model.score(shuffled) == model.score(X, [50, 50]) == model.log_likelihood_
    assert model.score(shuffled, [100]) == model.score(X)
    with o.refused('no column "b"'):
        model.score(frame({"a": X[:, 0], "c": X[:, 1]}))


def test_dates_are_left_out_in_any_form_but_durations_are_refused():
    days = pd.date_range("2020", periods=20, tz="UTC")
    table = pd.DataFrame(
        {"stamp": days, "date": days.date, "month": pd.period_range("2020", periods=20), "x": 1}
    )
    assert hmm.PoissonHMM().fit(table).feature_names_in_.tolist() == ["x"]
    with o.refused('column "wait"'):
        hmm.PoissonHMM().fit(table.assign(wait=days - days[0]))


def test_strings_are_symbols(frame):
    X = SYMBOLS.simulate(200)[0][:, 0]
    text, expected = LETTERS[X], SYMBOLS.fresh().fit(X)
    model = SYMBOLS.fresh().fit(frame({"base": text}))
    assert model.symbols_.tolist() == list("ACGT")
    assert_array_equal(model.emissionprob_, expected.emissionprob_)
    forms = [text, text.astype("S"), text.tolist(), "".join(text), pd.Series(text, dtype="category"), X]
    for form in [*forms, pl.Series(text, dtype=pl.Categorical)]:
        assert model.score(form) == expected.log_likelihood_
    assert model.score("TT") == expected.score([3, 3])
    assert_array_equal(model.sample(20)[0], LETTERS[expected.sample(20)[0]])


def test_symbols_that_spell_numbers_match_numbers_by_value():
    model = hmm.CategoricalHMM(1).fit(["10", "2", "2", "2"])
    assert model.score(np.array([10, 2])) == approx(np.log(3 / 16))


def test_every_spelling_of_missing_is_missing(frame):
    model = SYMBOLS.built()
    model.symbols_ = LETTERS
    expected = SYMBOLS.built().score(np.array([0, np.nan, 3]))
    for gap in None, np.nan, pd.NA:
        assert model.score(["A", gap, "T"]) == SYMBOLS.built().score([0, gap, 3]) == expected
    assert model.score(frame({"x": ["A", None, "T"]})) == expected
    assert SYMBOLS.built().score(frame({"x": [0, None, 3]})) == expected
    assert SYMBOLS.built().score(np.ma.masked_equal([0, -9, 3], -9)) == expected
    for flags in pd.Series([True, None], dtype="boolean"), pl.Series([True, None]), np.array([True]):
        assert SYMBOLS.built().score(flags) == approx(SYMBOLS.built().score([1]))


def test_labels_can_be_a_column_of_text_with_gaps(frame):
    X, z = COUNTS.simulate(200)
    labels = [None if row % 5 else ["rest", "active"][state] for row, state in enumerate(z)]
    table = frame({"a": X[:, 0], "b": X[:, 1], "id": np.arange(200) % 2, "mode": labels})
    model = COUNTS.fresh().fit(table, groups="id", labels="mode")
    assert model.state_names_ == ["active", "rest"]
    assert_array_equal(model.predict(table), 1 - z)


def test_errors_name_the_column_the_inputs_own_row_and_the_value(frame):
    model = COUNTS.built()
    table = {"id": list("ababa"), "a": [1, 2, 3, 4, 5], "b": [1, -3, 3, 4, 5]}
    with o.refused('row 1, column "b": -3 is not a count'):
        model.score(frame(table), groups="id")
    with o.refused('row 3, column "a": "8O1" is not a number'):
        model.score(frame(table | {"a": ["1", "2", "3", "8O1", "5"]}), groups="id")
    with o.refused('row 2, column "id": its group is missing'):
        model.score(frame(table | {"id": ["a", "b", None, "b", "a"]}), groups="id")
    with o.refused('sequence 1, row 0, column "1": 0.5 is not a count'):
        model.score([np.ones((3, 2)), np.array([[1, 0.5]])])
    with o.refused('row 2, column "base": "N" is not one of the model\'s 2 symbols'):
        hmm.CategoricalHMM(1).fit(frame({"base": list("AC")})).score(frame({"base": list("ACNA")}))


MEASURED = np.random.default_rng(0).normal(np.repeat([0, 6], 50))


@pytest.mark.parametrize("values", [MEASURED, (100 * MEASURED).round() // 20], ids=["decimals", "whole"])
def test_one_word_among_numbers_does_not_turn_them_into_symbols(values):
    frame = pd.DataFrame({"x": MEASURED, "y": [*values[:7], "n/a", *values[8:]]})
    with o.refused('row 7, column "y": "n/a" is not a number'):
        rh.HMM(2).fit(frame)
    assert "n/a" in rh.HMM(2, {"y": rh.Categorical()}, n_iter=1, n_init=1).fit(frame).emissions_["y"].symbols


def test_measurements_that_are_stored_as_text_need_a_family():
    frame = pd.DataFrame({"x": MEASURED[::-1], "y": MEASURED.astype(str)})
    with o.refused('column "y" holds numbers as text'):
        rh.HMM(2).fit(frame)
    found, expected = (rh.HMM(2, rh.Gaussian(), random_state=0).fit(X) for X in (frame, frame.astype(float)))
    assert found.log_likelihood_ == expected.log_likelihood_


def test_sequences_whose_categories_differ_keep_the_order_of_the_first():
    first = pd.Series(pd.Categorical(["low", "high"] * 5, ["low", "high"]))
    second = pd.Series(pd.Categorical(["top", None, "low"] * 5, ["top", "low"]))
    family = rh.HMM(1).fit([first, second]).emissions_[0]
    assert family.symbols == ["low", "high", "top"]
    assert_allclose(family.probabilities, [[0.5, 0.25, 0.25]])


def test_booleans_are_sampled_as_booleans():
    model = rh.HMM(2, random_state=0).fit(MEASURED > 3)
    drawn = model.sample(500)[0]
    assert {type(value) for value in drawn.ravel()} == {bool}
    assert model.score(drawn) == model.score(drawn.astype(bool))


def test_keys_of_128_bits_and_bytes_that_are_no_text_tell_sequences_apart():
    expected = rh.HMM(1).fit(MEASURED).score_sequences(MEASURED, [50, 50])
    for keys in pl.Series([2**100, 2**100 + 1], dtype=pl.Int128), pl.Series([b"\xfe", b"\xff"]):
        frame = pl.DataFrame({"id": keys.gather(np.repeat([0, 1], 50)), "y": MEASURED})
        assert_allclose(rh.HMM(1).fit(frame, groups="id").score_sequences(frame), expected)


def test_a_fit_warns_of_each_column_of_an_array_that_it_does_not_model(caplog):
    X = np.c_[np.arange(100), MEASURED, np.ones(100)]
    assert list(rh.HMM(2, random_state=0).fit(X).emissions_) == [1]
    assert 'time is in column "0"' in caplog.text and 'Column "2" is left out' in caplog.text


def test_a_model_built_by_hand_can_be_told_its_groups():
    model = rh.HMM(2, {"y": rh.Gaussian(mean=[0, 6], covariance=1)}, startprob=[0.5, 0.5], transmat=np.eye(2))
    model.groups_ = "id"
    assert model.score(pd.DataFrame({"id": np.repeat([1, 2], 50), "y": MEASURED})) == model.score(
        MEASURED, [50, 50]
    )
