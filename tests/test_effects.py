"""Effects along a covariate with their bands, the plots of a model, and the summaries of regressions."""

import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import rapidhmm as rh

matplotlib.use("agg")
REACH = stats.norm.ppf(0.975)


def rhythm(hours, seed=0):
    """Rows whose moves follow the hour, and whose counts depend on a number and a factor."""
    rng, rows = np.random.default_rng(seed), len(hours)
    wave, states = np.cos(2 * np.pi * hours / 24), np.zeros(rows, int)
    for row, draw in enumerate(rng.random(rows)[1:], 1):
        states[row] = states[row - 1] ^ (draw < expit(-2 + wave[row] * (1 - 2 * states[row - 1])))
    frame = pd.DataFrame({"hour": hours, "x": rng.uniform(0, 2, rows), "site": rng.choice(list("ABB"), rows)})
    return frame.assign(y=rng.poisson(np.exp(2.5 * states + 0.3 * frame["x"] + 0.2 * (frame["site"] == "B"))))


def fitted(frame, moves="cyclic(hour, 24)"):
    emissions = {"y": rh.Poisson(covariates="x + shared(site)")}
    return rh.HMM(2, emissions, transition_covariates=moves, random_state=0).fit(frame)


@pytest.fixture(scope="module")
def daily():
    frame = rhythm(np.arange(3000) % 24)
    return fitted(frame), frame


def coefficients(model, frame, parameter):
    """One regression's estimates in the order of the table, and their covariance."""
    estimates = model.estimates(frame)
    rows = pd.DataFrame(estimates.table).query("parameter == @parameter")
    return rows["estimate"].to_numpy(), estimates.covariance[np.ix_(rows.index, rows.index)], rows


def matrices(values, hours, rows):
    """The transition matrix at each hour, given the coefficients in the `rows` of a table of estimates."""
    angles = 2 * np.pi * np.asarray(hours) / 24
    terms = [
        np.ones(len(angles)) if t == "intercept" else (np.sin if "sin" in t else np.cos)(angles)
        for t in rows["term"][:3]
    ]
    leaving = expit(np.transpose(terms) @ values.reshape(2, 3).T)
    return np.where(np.eye(2), 1 - leaving[..., None], leaving[..., None])


def round_the_clock(cycle):
    """The state probabilities in the last of many turns."""
    shares, turn = np.array([1.0, 0.0]), []
    for matrix in np.tile(cycle, (30, 1, 1)):
        turn.append(shares := shares @ matrix)
    return np.array(turn[-len(cycle) :])


def assert_band(band, function, values, covariance, link):
    steps = 1e-6 * np.eye(len(values))
    slopes = (
        np.stack([link(function(values + step)) - link(function(values - step)) for step in steps], -1) / 2e-6
    )
    errors = np.sqrt(np.einsum("...i,ij,...j", slopes, covariance, slopes))
    assert_allclose(band.estimate, function(values), rtol=1e-8)
    assert_allclose(link(band.upper) - link(band.estimate), REACH * errors, rtol=1e-4)
    assert_allclose(link(band.estimate) - link(band.lower), REACH * errors, rtol=1e-4)


def test_the_occupancy_along_a_cycle_is_that_of_a_chain_that_keeps_going_round(daily):
    effects, (values, covariance, rows) = daily[0].effects(daily[1], "hour"), coefficients(*daily, "transmat")
    assert effects.is_periodic and effects.grid.tolist() == list(range(24))
    assert_band(effects.transitions, lambda p: matrices(p, range(24), rows), values, covariance, logit)
    assert_band(
        effects.occupancy, lambda p: round_the_clock(matrices(p, range(24), rows)), values, covariance, logit
    )


@pytest.mark.parametrize(
    "hours, grid, repeats",
    [
        (np.arange(2000) / 2 + 1e4, np.arange(48) / 2, 1),
        (np.arange(2000) % 24 + 1, np.arange(1, 25), 1),
        (np.arange(2000) // 4 % 24, np.arange(24), 4),
    ],
    ids=["running half hours", "from 1 to 24", "four rows an hour"],
)
def test_a_cycle_goes_at_the_pace_of_the_rows(hours, grid, repeats):
    frame = rhythm(hours)
    effects = fitted(frame).effects(frame, "hour")
    each_row = round_the_clock(effects.transitions.estimate.repeat(repeats, axis=0))
    assert_allclose(effects.grid, grid, atol=1e-9)
    assert_allclose(effects.occupancy.estimate, each_row.reshape(-1, repeats, 2).mean(1))


def test_a_cyclic_column_that_jumps_about_has_the_pointwise_occupancy():
    frame = rhythm(np.random.default_rng(1).uniform(0, 24, 1500))
    effects = fitted(frame).effects(frame, "hour")
    shares = effects.occupancy.estimate
    assert not effects.is_periodic and effects.grid[[0, -1]].tolist() == [0, 24]
    assert_allclose(np.einsum("gi,gij->gj", shares, effects.transitions.estimate), shares)


def test_means_follow_a_number_or_a_factor_with_the_other_held(daily):
    (model, frame), (values, covariance, rows) = daily, coefficients(*daily, "y.rate")

    def rates(x, is_b):
        terms = {"intercept": np.ones(len(x)), "x": x, "site[B]": is_b}
        design = np.transpose([terms[term] for term in rows["term"]])
        acts = np.transpose([rows["state"].isna() | (rows["state"] == state) for state in (0, 1)])
        return lambda p: np.exp(design * p @ acts)

    along, across = model.effects(frame, "x"), model.effects(frame, "site", at={"x": 0.5})
    assert along.at == {"site": "B", "hour": pytest.approx(frame["hour"].mean())}
    assert across.grid.tolist() == ["A", "B"]
    assert_band(along.means["y"], rates(along.grid, np.ones(101)), values, covariance, np.log)
    assert_band(across.means["y"], rates([0.5, 0.5], [0, 1]), values, covariance, np.log)


def test_bands_do_not_depend_on_the_units_of_a_covariate(daily):
    model, frame = daily
    stamped = frame.assign(x=1.7e9 + 1e4 * frame["x"])
    found, expected = fitted(stamped).effects(stamped, "x"), model.effects(frame, "x")
    assert_allclose(found.means["y"], expected.means["y"], rtol=1e-3)


def test_successes_stay_within_their_trials_and_symbols_have_probabilities():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(
        {"x": rng.normal(size=60), "n": rng.integers(2, 9, 60), "word": rng.choice(list("abc"), 60)}
    )
    frame["y"] = rng.binomial(frame["n"], expit(2 + 2 * frame["x"]))
    emissions = {"y": rh.Binomial(trials="n", covariates="x"), "word": rh.Categorical(covariates="x")}
    model = rh.HMM(1, emissions).fit(frame)
    effects, (values, covariance, _) = model.effects(frame, "x"), coefficients(model, frame, "y.probability")
    trials = effects.at["n"]
    assert trials == round(frame["n"].mean()) and list(effects.means) == ["y"]
    mean = lambda p: trials * expit(p[0] + p[1] * effects.grid)[:, None]  # noqa: E731
    assert_band(effects.means["y"], mean, values, covariance, lambda mean: logit(mean / trials))
    rows = pd.DataFrame({"x": effects.grid, "n": 5, "y": 0, "word": "a"})
    assert_allclose(effects.probabilities["word"].estimate[:, 0], model.one_step(rows).probabilities["word"])


def test_a_value_that_the_data_do_not_determine_has_no_band():
    rng = np.random.default_rng(3)
    states, site = np.arange(200) // 100, np.r_[["A"] * 100, ["A", "B"] * 50]
    frame = pd.DataFrame({"site": site, "y": rng.poisson(3 + 20 * states)})
    model = rh.HMM(2, {"y": rh.Poisson(covariates="site")}).fit(frame, labels=states)
    band = model.effects(frame, "site", labels=states).means["y"]
    assert np.isnan(band.upper).tolist() == [[False, False], [True, False]]


@pytest.mark.parametrize(
    "name, options, cause",
    [
        ("rain", {}, 'not depend on a column "rain"; it depends on "x", "site", "hour"'),
        ("x", {"at": {"site": "Z"}}, "no level Z; its levels are A, B"),
        ("x", {"at": {"hour": "noon"}}, "finite number, not noon"),
        ("x", {"at": {"x": 1}}, "runs along the grid"),
        ("x", {"level": 95}, "level must be between 0 and 1"),
    ],
)
def test_effects_that_make_no_sense_are_refused(daily, name, options, cause):
    with pytest.raises(ValueError, match=cause):
        daily[0].effects(daily[1], name, **options)


def test_a_plot_of_effects_shows_the_parts_that_depend_on_the_column(daily):
    model, frame = daily
    by_hour, by_site = model.plot_effects(frame, "hour"), model.plot_effects(frame, "site")
    assert len(by_hour.axes) == 3 and [axes.get_title() for axes in by_site.axes] == ["y"]
    assert_allclose(
        by_hour.axes[0].lines[1].get_ydata(), model.effects(frame, "hour").occupancy.estimate[:, 1]
    )
    assert [label.get_text() for label in by_site.axes[0].get_xticklabels()] == ["A", "B"]
    pyplot.close("all")


def test_plots_of_densities_and_residuals_draw_the_model():
    family = rh.Gaussian(mean=[0, 4], covariance=[1, 2])
    model = rh.HMM(2, {"y": family}, startprob=[0.5, 0.5], transmat=[[0.9, 0.1], [0.2, 0.8]])
    frame = pd.DataFrame(model.sample(2000, random_state=0)[0], columns=["y"])
    x, density = model.plot_densities(frame).axes[0].lines[1].get_data()
    assert_allclose(
        density, model.predict_proba(frame)[:, 1].mean() * stats.norm.pdf(x, 4, 2**0.5), atol=1e-4
    )

    (quantiles, lags), residuals = model.plot_residuals(frame).axes, model.residuals(frame)[:, 0]
    assert_allclose(quantiles.lines[1].get_xydata()[0], [stats.norm.ppf(0.5 / 2000), residuals.min()])
    centred = residuals - residuals.mean()
    expected = [centred[lag:] @ centred[:-lag] / (centred @ centred) for lag in range(1, 21)]
    assert_allclose([bar.get_height() for bar in lags.containers[0]], expected)
    pyplot.close("all")


def test_the_report_plots_the_effect_of_each_column(daily, tmp_path):
    daily[0].save(tmp_path / "model.json")
    daily[1].to_csv(tmp_path / "rows.csv", index=False)
    command = [sys.executable, "-m", "rapidhmm", "report", tmp_path / "model.json", tmp_path / "rows.csv"]
    page = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    section = page.split('id="effects"')[1].split("</section>")[0]
    assert section.count("<figure") == 5 and section.count("area band") == 8
    assert "through the cycle" in section and "site = B" in section


def test_a_summary_shows_every_term_of_every_regression():
    rng, names = np.random.default_rng(4), [f"cue{number:02}" for number in range(30)]
    frame = pd.DataFrame(rng.normal(size=(900, 30)), columns=names)
    frame = frame.assign(y=rng.poisson(3, 900), depth=rng.uniform(1, 2, 900), age=rng.normal(size=900))
    family = rh.Poisson(covariates=" + ".join(names) + " + shared(age) + offset(log(depth))")
    model = rh.HMM(2, {"y": family}, transition_covariates=names, start_covariates="age", n_init=1, n_iter=2)
    tables = str(model.fit(frame, [10] * 90).summary()).split("\n\n")
    emission, start, moves = tables[1], tables[-2], tables[-1]
    assert all(f"log rate [{name}]" in emission and name in moves for name in ["intercept", *names])
    assert "log rate [age] (shared)" in emission and "log(depth)" in emission and "age" in start
