"""Continuous time, against the enumeration of paths with a matrix exponential in eighty digits."""

import decimal
import itertools
import json
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import linalg, special, stats

import oracle as o
import rapidhmm as rh
from grid import Cell

ILLNESS = np.array([[-0.5, 0.4, 0.1], [0.2, -0.7, 0.5], [0, 0, 0]])
MIXING = np.array([[-0.7, 0.6, 0.1], [0.3, -0.8, 0.5], [0.2, 0.4, -0.6]])
EFFECTS = np.array([[0, 0.7, 0], [-0.5, 0, 0.3], [0, 0, 0]])


def generator(rates):
    rates = rates * (1 - np.eye(len(rates)))
    return rates - np.diag(rates.sum(1))


def log_weights(rates, elapsed, entered=None):
    """ln exp(Qt) by Taylor's series and squaring, or with `entered` the log-density of a last jump at t."""
    with decimal.localcontext(prec=80, Emin=decimal.MIN_EMIN):
        jumps = np.vectorize(decimal.Decimal)(rates * (1 - np.eye(len(rates))))
        step = (jumps - np.diag(jumps.sum(1))) * decimal.Decimal(float(elapsed)) / 2**80
        total = term = np.eye(len(rates), dtype=int).astype(object) * decimal.Decimal(1)
        for n in range(1, 12):
            term = term @ step / n
            total = total + term
        for _ in range(80):
            total = total @ total
        return np.vectorize(lambda value: float(value.ln()))(total @ jumps if entered else total)


def enumerated(start, steps, densities):
    """The log-likelihood, the posteriors and the best path's score, from every path in turn."""
    rows, states = densities.shape
    paths = np.array(list(itertools.product(range(states), repeat=rows)))
    with np.errstate(divide="ignore"):
        joint = np.log(start)[paths[:, 0]] + densities[np.arange(rows), paths].sum(1)
    for row, step in enumerate(steps):
        joint += step[paths[:, row], paths[:, row + 1]]
    shares = special.softmax(joint)
    return special.logsumexp(joint), [np.bincount(one, shares, states) for one in paths.T], joint.max()


def assert_agrees(model, frame, expected):
    assert model.score(frame, time="t") == approx(expected[0], rel=1e-11)
    assert_allclose(model.predict_proba(frame, time="t"), expected[1], atol=1e-9)
    assert model.decode(frame, time="t")[0] == approx(expected[2], rel=1e-11)
    stream = model.stream(time="t")
    live = np.vstack([stream.update(row) for row in frame.to_dict("records")])
    assert_allclose(live, model.filter(frame, time="t"), atol=1e-9)
    assert stream.log_likelihood == approx(expected[0], rel=1e-11)


def readings(states):
    return {"y": rh.Gaussian(mean=2.0 * np.arange(states), covariance=1.0)}


@pytest.mark.parametrize("seed", range(24))
def test_random_chains_agree_with_enumeration(seed):
    rng, states, rows = np.random.default_rng(seed), 2 + seed % 3, 5
    # The rates are equal, ordinary, or up to twelve orders of magnitude apart.
    sizes = 10 ** rng.uniform(*[(0, 0), (-1, 1), (-6, 6)][seed // 3 % 3], (states, states))
    mask = rng.random((states, states)) < 0.6
    gaps = np.sort(rng.choice([0, 1e-9, 1e-3, 0.3, 1, 20, 1e4, 1e15], rows - 1))
    frame = pd.DataFrame(
        {"t": np.cumsum([0, *gaps]), "y": rng.normal(2, 2, rows), "x": rng.normal(size=rows)}
    )
    start, slopes = rng.dirichlet(np.ones(states)), rng.normal(size=sizes.shape) * (seed % 2)
    model = rh.HMM(states, readings(states), startprob=start, transitions=rh.Rates(generator(sizes * mask)))
    if seed % 2:
        model.set_params(transition_covariates="x")
        model.transition_coefficients_ = np.dstack([np.log(sizes), slopes])
    pairs = zip(frame["x"], np.diff(frame["t"]), strict=False)
    steps = [log_weights(sizes * mask * np.exp(slopes * x), gap) for x, gap in pairs]
    densities = stats.norm.logpdf(frame[["y"]], 2 * np.arange(states))
    assert_agrees(model, frame, enumerated(start, steps, densities))


@pytest.mark.parametrize("elapsed", [1e-120, 1e-9, 0.7, 900, 1e15])
def test_every_move_keeps_its_digits_however_unlikely(elapsed):
    rates = generator(np.diag([1.0, 1.0, 3.0], 1) + np.diag([0, 1e-7, 0], -1))
    model = rh.HMM(4, {"y": rh.Observed()}, startprob=[0.25] * 4, transitions=rh.Rates(rates))
    pairs = np.indices((4, 4)).reshape(2, -1).T.ravel()
    scores = model.score_sequences({"t": [0, elapsed] * 16, "y": pairs}, [2] * 16, time="t")
    assert_allclose(scores.reshape(4, 4) + np.log(4), log_weights(rates, elapsed), rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_an_exact_entry_has_a_density_and_no_other_row_is_one(unit):
    signs = np.array([[0.8, 0.2, 0], [0.3, 0.7, 0], [0, 0, 1]])
    frame = pd.DataFrame({"t": unit * np.array([0, 1, 1.5, 2.5, 2.75, 4]), "y": [0, 1, 0, np.nan, 2, np.nan]})
    densities = np.array([[0] * 3 if np.isnan(y) else o._log(signs[:, int(y)]) for y in frame["y"]], float)
    densities[3, 2] = -np.inf
    steps = [log_weights(ILLNESS / unit, gap, row == 3) for row, gap in enumerate(np.diff(frame["t"]))]
    model = rh.HMM(
        3,
        {"y": rh.Categorical(probabilities=signs)},
        startprob=[0.7, 0.3, 0],
        transitions=rh.Rates(ILLNESS / unit, exact=[2]),
    )
    assert_agrees(model, frame, enumerated([0.7, 0.3, 0], steps, densities))


def cohort(patients, effects=0 * EFFECTS, seed=0):
    """Visits until a death at its very time, from jumps that are simulated one by one."""
    rng, rows = np.random.default_rng(seed), []
    for patient in range(patients):
        state, now, x = 0, 0.0, patient % 2
        rates = generator(ILLNESS * np.exp(effects * x))
        jump = rng.exponential(-1 / rates[0, 0])
        for visit in np.cumsum([0, *rng.uniform(0.2, 1, 7)]):
            while jump < visit and state < 2:
                now, state = jump, rng.choice(3, p=rates[state].clip(0) / -rates[state, state])
                jump += rng.exponential(-1 / rates[state, state]) if state < 2 else 0
            rows.append((patient, now if state == 2 else visit, state, x))
            if state == 2:
                break
    return pd.DataFrame(rows, columns=["id", "t", "state", "x"])


def illness(emissions=None, **options):
    chain = {"transitions": rh.Rates(exact=[2]), "transition_mask": ILLNESS > 0, "random_state": 0}
    return rh.HMM(3, emissions or {"state": rh.Observed()}, **chain | options)


@pytest.fixture(scope="module")
def visits():
    return cohort(400, EFFECTS)


@pytest.fixture(scope="module")
def driven(visits):
    return illness(transition_covariates="x").fit(visits, groups="id", time="t")


@pytest.fixture(scope="module")
def series():
    truth = rh.HMM(3, readings(3), start="stationary", transitions=rh.Rates(MIXING))
    times = np.cumsum(np.random.default_rng(0).exponential(0.3, 1500))
    y, states = truth.sample(len(times), 0, future={"t": times})
    return truth, pd.DataFrame({"t": times, "y": y[:, 0]}), states


def assert_at_a_peak(model, frame, name):
    """No small change to one value of the chain raises the likelihood."""
    fitted, best = getattr(model, name).copy(), model.score(frame)
    for place, change in itertools.product(np.argwhere(fitted), [0.98, 1.02]):
        moved = fitted.copy()
        moved[tuple(place)] *= change
        setattr(model, name, generator(moved) if name == "rates_" else moved)
        assert model.score(frame) < best + 1e-4
    setattr(model, name, fitted)


def test_a_fit_with_covariates_reaches_the_peak_and_covers_the_truth(visits, driven):
    assert_at_a_peak(driven, visits, "transition_coefficients_")
    found, moves = (
        driven.rate_estimates(visits, covariates={"x": 0}, elapsed=[1, 5], level=0.999),
        ILLNESS > 0,
    )
    stays = [2, 1 / 0.7, np.inf]
    outlook = [linalg.expm(ILLNESS * elapsed).clip(0, 1) for elapsed in (1, 5)]
    for band, truth in [(found.rates, ILLNESS), (found.mean_stays, stays), (found.transitions, outlook)]:
        assert (band.lower - 1e-12 <= truth).all()
        assert (truth <= band.upper + 1e-12).all()
    assert_allclose(found.rates.estimate, driven.rates_)
    rows = pd.DataFrame(driven.estimates(visits, level=0.999).table).query("term == 'x'")
    ratios = np.array(found.hazard_ratios["x"])
    assert_allclose(ratios[:, moves].T, np.exp(rows[["estimate", "lower", "upper"]]), rtol=1e-5)
    assert np.isnan(ratios[:, ~moves]).all()
    assert (np.abs(rows["estimate"] - EFFECTS[moves]) < 3 * rows["se"]).all()


def test_lives_of_one_rate_give_its_closed_form_and_its_error():
    lives = np.random.default_rng(0).exponential(40, 100)
    frame = {"t": np.column_stack([0 * lives, lives]).ravel(), "y": [0, 1] * 100}
    model = rh.HMM(2, {"y": rh.Observed()}, transitions=rh.Rates(exact=[1])).fit(frame, [2] * 100, time="t")
    assert model.rates_[0, 1] == approx(1 / lives.mean())
    assert model.standard_errors(frame, [2] * 100)["rates"][0, 1] == approx(0.1 / lives.mean(), rel=1e-4)


def test_a_label_marks_an_entry_as_a_symbol_does(visits):
    marker = np.random.default_rng(0).normal(3.0 * visits["state"])
    is_dead = visits["state"] == 2
    frame = visits.assign(
        y=np.where(is_dead, np.nan, marker), dead=is_dead * 1, known=np.where(is_dead, 2, -1)
    )
    family, status = rh.Gaussian(mean=[0, 3, 0]), rh.Categorical(probabilities=np.eye(2)[[0, 0, 1]])
    labelled = illness({"y": family}, startprob=[1, 0, 0]).fit(frame, groups="id", time="t", labels="known")
    seen = illness({"y": family, "dead": status}, startprob=[1, 0, 0]).fit(frame, groups="id", time="t")
    assert labelled.log_likelihood_ == approx(seen.log_likelihood_, abs=1e-3)
    with o.refused("nothing tells the rows"):
        labelled.predict(frame)


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_unit_of_time_changes_only_the_rates(visits, unit):
    fits = [illness().fit(visits.assign(t=visits["t"] * one), groups="id", time="t") for one in (1, unit)]
    assert_allclose(fits[1].rates_ * unit, fits[0].rates_, rtol=1e-3)


@pytest.mark.parametrize("start", ["free", "stationary"])
def test_the_search_finds_hidden_rates_in_spite_of_a_huge_gap(series, start):
    truth, frame, _ = series
    frame = frame.assign(t=frame["t"] + 1e12 * (frame.index > 700))
    model = rh.HMM(3, start=start, transitions=rh.Rates(), random_state=0).fit(frame, time="t")
    assert 0 < model.log_likelihood_ - truth.score(frame, time="t") < 20
    assert_at_a_peak(model, frame, "rates_")
    assert_allclose(model.get_stationary_distribution(), model.transmat_at(elapsed=1e15)[0], atol=1e-12)


def test_equal_gaps_give_the_discrete_chain_and_the_fit_of_distinct_ones(series):
    truth, frame, _ = series
    discrete = rh.HMM(3, readings(3), start="stationary", transmat=linalg.expm(0.5 * MIXING))
    assert truth.score(frame.assign(t=0.5 * frame.index), time="t") == approx(
        discrete.score(frame), rel=1e-12
    )
    rounded, jitter = frame["t"].round(1), 1e-9 * np.sqrt(frame.index)
    start = rh.HMM(3, readings(3), startprob=[0.3, 0.3, 0.4], transitions=rh.Rates(MIXING), n_iter=3)
    shared, distinct = (start.fit(frame.assign(t=t), time="t").rates_ for t in (rounded, rounded + jitter))
    assert_allclose(shared, distinct, rtol=1e-5)


def test_samples_move_as_the_matrix_says_and_have_normal_residuals(series):
    truth, frame, _ = series
    states = truth.sample(60_000, 1, future={"t": np.cumsum(np.tile([0.2, 2.0], 30_000))})[1]
    for first, elapsed in [(0, 2.0), (1, 0.2)]:
        counts = pd.crosstab(states[first:-1:2], states[first + 1 :: 2], normalize="index")
        assert_allclose(counts, linalg.expm(elapsed * MIXING), atol=0.02)
    assert stats.kstest(truth.residuals(frame, time="t")[:, 0], "norm").pvalue > 0.01
    assert truth.one_step(frame, time="t").log_density.sum() == approx(truth.score(frame, time="t"))


def test_a_forecast_begins_at_the_time_and_the_covariates_of_the_last_row(visits, driven):
    frame = pd.DataFrame({"id": [0, 0, 1], "t": [0, 2.0, 1], "state": [0, 1, 0], "x": [0, 1, 0]})
    first = [linalg.expm(driven.rates_at([1]))[1], linalg.expm(2 * driven.rates_at([0]))[0]]
    ahead = driven.forecast(frame, 2, future={"t": [3, 5], "x": [1, 0]}, each=True).state_probabilities
    assert_allclose(ahead[:, 0], first, atol=1e-12)
    assert_allclose(ahead[:, 1], first @ driven.transmat_at([1], elapsed=2), atol=1e-12)
    since = driven.forecast(frame, elapsed=[1, 3], future={"x": [1, 0]}, each=True).state_probabilities
    assert_allclose(since[0], ahead[0], atol=1e-12)
    assert_allclose(since[1, 0], linalg.expm(driven.rates_at([0]))[0], atol=1e-12)
    with o.refused("earlier than"):
        driven.forecast(frame, future={"t": [1.5], "x": [0]}, each=True)


def test_dates_count_in_days_in_any_order_of_rows(series):
    truth, frame, _ = series
    minutes = (frame["t"] * 1440).round().astype(int).drop_duplicates()
    dated = frame.loc[minutes.index].assign(t=pd.Timestamp("2024-02-01") + pd.to_timedelta(minutes, "min"))
    expected = truth.score(dated.assign(t=minutes / 1440), time="t")
    for rows in (dated, dated.set_index("t"), dated[::-1], dated.astype({"t": str})):
        assert truth.score(rows) == approx(expected, rel=1e-11)
    assert truth.score(dated.sample(frac=1, random_state=0), order="time") == approx(expected, rel=1e-11)
    assert_allclose(truth.transmat_at(elapsed=pd.Timedelta(hours=36)), linalg.expm(1.5 * MIXING))


@pytest.mark.parametrize("covariates", [None, "x", "shared(x)"])
def test_files_pickles_dask_and_new_numbers_keep_the_answers(visits, covariates, tmp_path):
    model = illness(transition_covariates=covariates).fit(visits, groups="id", time="t")
    model.save(tmp_path / "model.json")
    for twin in (rh.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.rates_, model.rates_)
        assert (twin.score(visits), twin.n_parameters_) == (model.score(visits), model.n_parameters_)
        refit = twin.fit(visits, groups="id", time="t")
        assert (refit.log_likelihood_, refit.n_parameters_) == approx(
            (model.score(visits), model.n_parameters_)
        )
    with dask.config.set(scheduler="synchronous"):
        remote = illness(transition_covariates=covariates).fit(
            dd.from_pandas(visits, 3), groups="id", time="t"
        )
    assert remote.log_likelihood_ == approx(model.log_likelihood_, abs=1e-3)
    rates = model.rates_
    assert_allclose(model.permute([2, 0, 1]).rates_, rates[[2, 0, 1]][:, [2, 0, 1]])
    assert model.transitions_.exact == [0]
    assert model.fit(visits, groups="id", time="t").log_likelihood_ == approx(
        remote.log_likelihood_, abs=1e-3
    )


def test_weights_held_rates_and_online_fits(visits):
    keywords, once = {"groups": "id", "time": "t"}, visits[visits["id"] < 100]
    twice = pd.concat([once, once.assign(id=once["id"] + 100)])
    weighted = illness().fit(once.assign(w=2), weights="w", **keywords)
    assert weighted.log_likelihood_ == approx(illness().fit(twice, **keywords).log_likelihood_, abs=1e-3)
    held = illness(fixed={"rates": [[None, None, 0.05], [None] * 3, [None] * 3]}).fit(once, **keywords)
    assert (held.rates_[0, 2], held.n_parameters_) == (0.05, weighted.n_parameters_ - 1)
    online = illness()
    for batch in range(4):
        online.partial_fit(visits[visits["id"] // 100 == batch], **keywords)
    assert online.score(visits) > illness().fit(visits, **keywords).log_likelihood_ - 3


def test_select_counts_the_states_and_effects_span_the_usual_gap(series, visits, driven):
    model = rh.HMM(transitions=rh.Rates(), random_state=0)
    assert rh.select(model, series[1], time="t", n_components=[1, 2, 3]).best.n_components == 3
    effects = driven.effects(visits, "x", at={"elapsed": 2})
    assert_allclose(
        effects.transitions.estimate, driven.transmat_at({"x": effects.grid}, elapsed=2), atol=1e-12
    )
    assert 0.4 < driven.effects(visits, "x").at["elapsed"] < 0.7


def test_summaries_show_rates_and_name_them_where_times_are_uneven(series, visits, driven):
    assert "hazard ratio" in repr(driven.summary(visits))
    assert "mean stay" in repr(series[0].summary())
    frame = series[1][:200]
    months = frame.assign(t=pd.date_range("2000-01-01", periods=200, freq="MS"))
    for rows, chain, is_named in [(frame, None, True), (months, None, False), (frame, rh.Rates(), False)]:
        summary = repr(rh.HMM(2, transitions=chain, n_init=1, random_state=0).fit(rows).summary())
        assert summary.count("transitions=Rates()") == is_named


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ({}, {"t": [0, np.nan, 2]}, "row 1.*time is missing"),
        ({}, {"t": [0, 1, np.inf]}, "row 2.*not finite"),
        ({}, {"t": [0, 2, 1]}, "row 2.*earlier than"),
        ({}, {"t": ["a", "b", "c"]}, "time"),
        ({"transition_covariates": "x"}, {"x": [0, np.nan, 1]}, 'row 1, column "x".*missing'),
        ({"transitions": rh.Rates(-ILLNESS)}, {}, "rates_ holds -0.4"),
        ({"transitions": rh.Rates(ILLNESS + np.eye(3))}, {}, "rows that sum to 0"),
        ({"transitions": rh.Rates(MIXING)}, {}, "mask forbids"),
        ({"transitions": rh.Rates(np.zeros((2, 2)))}, {}, "shape"),
        ({"transitions": rh.Rates(exact=[1])}, {}, "must be absorbing"),
        ({"transitions": rh.Rates(exact=[3])}, {}, "exact names state 3"),
        ({"transmat": np.eye(3)}, {}, "cannot be combined with transmat"),
        ({"start": "stationary", "transition_covariates": "x"}, {}, "stationary start"),
        ({"emissions": {"x": rh.Gaussian()}}, {}, "nothing tells the rows"),
        ({}, {"state": ["well", "ill", "dead"]}, "order of the states"),
    ],
)
def test_bad_chains_and_tables_are_refused_by_name(options, change, cause):
    frame = {"t": [0, 1, 2], "state": [0, 1, 2], "x": [0.0, 1, 3]} | change
    with o.refused(cause):
        illness(**options).fit(frame, time="t", order="rows")


def test_calls_that_lack_a_time_are_refused(series):
    truth, frame, _ = series
    for call in (
        truth.transmat_at,
        truth.sample,
        lambda: truth.forecast(frame),
        lambda: truth.score(frame[["y"]]),
    ):
        with o.refused("time"):
            call()
    with o.refused("continuous time"):
        rh.HMM(2, transmat=np.eye(2)).transmat_at(elapsed=1)
    with o.refused("1 to 128 states"):
        rh.HMM(1000, transitions=rh.Rates()).fit(frame)


def test_text_symbols_of_an_observed_state_name_the_states(visits, tmp_path):
    names = ["well", "ill", "dead"]
    frame = visits.assign(state=np.take(names, visits["state"]))
    model = illness({"state": rh.Observed(symbols=names)}).fit(frame, groups="id", time="t")
    assert model.state_names_ == names and "1 = ill" in model.summary().text
    assert_array_equal(model.time_to("dead", frame).mean, model.time_to(2, frame).mean)
    model.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text("utf-8"))["schema"]["states"] == names
    assert model.permute([1, 0, 2]).state_names_ == ["ill", "well", "dead"]
    assert model.fit(frame, groups="id", time="t").state_names_ == ["ill", "well", "dead"]
    assert_array_equal(np.take(model.state_names_, model.predict(frame)), frame["state"])
    model.state_names_ = ["b", "a", "c"]
    assert model.state_names_ == ["b", "a", "c"]


def test_numeric_symbols_name_no_state_and_point_to_its_number():
    family = rh.Observed(symbols=[1, 2, 3])
    model = rh.HMM(3, {"y": family}, startprob=[1, 0, 0], transitions=rh.Rates(ILLNESS))
    with o.refused("that symbol is state 2"):
        model.time_to("3", {"y": [1], "time": [0]})
    assert model.state_names_ is None
    with o.refused(r"Observed\(symbols=\[1, 2, 3\]\)"):
        rh.HMM(3, {"y": rh.Observed()}).fit({"y": [1, 2, 3, 1]})


def test_rates_with_a_random_term_are_those_of_a_new_level():
    cell = Cell("rates-random", "gaussian", "none", "single")
    model = cell.model().fit(cell.frame(), **cell.keywords())
    assert_allclose(model.rates_, model.rates_at({"id": "a stranger"}))
    assert_allclose(model.rates_[0, 1], np.exp(model.transition_coefficients_[0, 1, 0]))


@pytest.fixture(scope="module")
def cycling():
    cell = Cell("rates-covariates", "gaussian", "none", "single")
    return cell.model().fit(cell.frame(), **cell.keywords()), cell.frame()


def test_a_single_future_value_holds_at_every_step(cycling):
    model, X = cycling
    with o.refused(r'future=\{"x": ...\}.*single value'):
        model.forecast(X, elapsed=[1, 5])
    held, listed = (model.forecast(X, elapsed=[1, 5], future={"x": x}) for x in (2.0, [2.0, 2.0]))
    assert_array_equal(held.mean, listed.mean)


def test_results_print_as_short_tables(cycling):
    model, X = cycling
    found = model.rate_estimates(X)
    lines = [line.split() for line in repr(found).splitlines()]
    assert [
        "hazard_ratios['x']",
        "1",
        "2",
        *(f"{one[1, 2]:.4g}" for one in found.hazard_ratios["x"]),
    ] in lines
    assert len(lines) == 2 + 9
    found = model.estimates(X)
    lines = repr(found).splitlines()
    assert len(lines) == 2 + len(found.table) and f"{found.table[-1]['upper']:.4g}" in lines[-1]
    assert repr(model.one_step(X)).count("\n") == 1 and f"{len(X)} rows" in repr(model.one_step(X))
