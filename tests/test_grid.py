"""Features in combination: each is refused by name, or gives the same answers by every method and door.

The slower checks take a few of the cells. To give them all:

RAPIDHMM_GRID=all pytest tests/test_grid.py
"""

import copy
import itertools
import json
import os
import pickle
from functools import cache, cached_property, partial

import dask
import dask.dataframe as dd
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from sklearn.base import clone

import oracle as o
import rapidhmm as rh
from grid import STICKY, Cell, covering
from rapidhmm import _native

matplotlib.use("agg")


def causes(cell):
    """What a fit of this cell may be refused for. There is nothing if it must work."""
    has_priors = cell.option == "priors"
    is_told_apart = cell.has("transition_mask") or cell.chain in ("end", "kronecker", "stays-categorical")
    is_logit = cell.has("transition_covariates") and not cell.is_continuous
    rules = {
        "a mixture cannot have random": cell.is_mixture and cell.is_random,
        "order_by cannot renumber": cell.option == "order_by" and is_told_apart,
        "transmat_prior cannot be used with transition_covariates": has_priors and is_logit,
        "startprob_prior cannot be used with a stationary start": has_priors and cell.has("start"),
        "startprob_prior cannot be used with start_covariates": has_priors and cell.has("start_covariates"),
        "write them as lag": cell.family == "lagged" and cell.option == "random",
        "needs columns that are independent": cell.family == "joint" and cell.option == "random",
    }
    return [cause for cause, holds in rules.items() if holds]


PAIRS = [*itertools.combinations(Cell._fields, 2)]
CELLS = covering(lambda cell: not causes(cell), PAIRS)
REFUSED = covering(causes, [("chain", "option"), ("family", "option")])
FEW = covering(
    lambda cell: not causes(cell), [("chain", "is_mixture"), ("family",), ("option",), ("clusters",)]
)
FEWEST = [FEW[place + place // 2 % 2] for place in range(0, len(FEW) - 1, 2)]
if os.environ.get("RAPIDHMM_GRID") == "all":
    FEW = FEWEST = sorted({*FEW, *CELLS})

on_all = pytest.mark.parametrize("fit", CELLS, ids=str, indirect=True)
on_few = pytest.mark.parametrize("fit", FEW, ids=str, indirect=True)
on_fewest = pytest.mark.parametrize("fit", FEWEST, ids=str, indirect=True)


class Fit:
    """A cell's fitted model, with its data and their files."""

    def __init__(self, cell, folder):
        self.cell, self.folder, self.X = cell, folder, cell.frame()
        self.model = cell.model().fit(self.X, **cell.keywords())
        #: The places of each sequence's rows in order of time, with the sequences as results list them.
        ids, order = self.X["id"].to_numpy(), np.argsort(self.X["time"].to_numpy())
        self.rows = [order[ids[order] == name] for name in pd.unique(ids)]
        self.last = [own[-1] for own in self.rows]
        read = ["x"] * (cell.option in ("regression", "lag") or cell.chain.endswith("covariates"))
        read += ["trials"] * (cell.family == "binomial") + ["time"] * cell.is_continuous
        self.future = pd.DataFrame({"time": [40.0, 41.5], "x": [0.3, -1], "trials": 20, "age": 0.5})
        self.reads_future = bool(read)

    @cached_property
    def saved(self):
        self.model.save(self.folder / f"{id(self)}.json")
        return self.folder / f"{id(self)}.json"

    @cached_property
    def table(self):
        self.X.to_csv(self.folder / f"{id(self)}.csv", index=False)
        return self.folder / f"{id(self)}.csv"

    def command(self, *arguments):
        """The table that the command writes."""
        self.run(*arguments, "-o", self.folder / "out.csv")
        return pd.read_csv(self.folder / "out.csv")

    def run(self, *arguments, code=0):
        assert _native.run_command(["rapidhmm", *map(str, arguments), "--threads=1"]) == code


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    return cache(partial(Fit, folder=tmp_path_factory.mktemp("grid")))


@pytest.fixture
def fit(request, fits):
    return fits(request.param)


@pytest.mark.parametrize("cell", REFUSED, ids=str)
def test_features_that_do_not_combine_are_refused_by_name(cell):
    with pytest.raises(ValueError, match="|".join(causes(cell))):
        cell.model().fit(cell.frame(), **cell.keywords())


@on_all
def test_the_methods_agree(fit):
    assert_scores_add_up(fit)
    assert_filters_agree_and_end_as_the_posteriors_do(fit)
    assert_paths_follow_the_posteriors(fit)


def assert_scores_add_up(fit):
    model, X, cell = fit.model, fit.X, fit.cell
    weights = X["weight"][fit.last] if cell.option == "weights" else 1
    assert (model.score_sequences(X) * weights).sum() == approx(model.score(X), rel=1e-10)
    if not cell.is_random:
        assert model.log_likelihood_ == approx(model.score(X), rel=1e-10)
    if not cell.has("end") and cell.chain != "rates-exact" and cell.option not in ("labels", "weights"):
        assert model.one_step(X).log_density.sum() == approx(model.score(X), rel=1e-10)


def assert_filters_agree_and_end_as_the_posteriors_do(fit):
    model, X = fit.model, fit.X
    filtered = model.filter(X)
    assert_allclose(filtered.sum(1), 1)
    if not fit.cell.has("end"):
        assert_allclose(filtered[fit.last], model.predict_proba(X)[fit.last], atol=1e-9)
    stream, rows = model.stream(), fit.rows[1]
    parts = [stream.update(X.loc[part]) for part in (rows[:1], rows[1:5], rows[5:])]
    assert_allclose(np.vstack(parts), filtered[rows], atol=1e-9)


def assert_paths_follow_the_posteriors(fit):
    model, X = fit.model, fit.X
    score, posteriors = model.score_samples(X)
    (best, _), (joint, path) = model.decode(X), model.decode(X, algorithm="map")
    assert joint <= best + 1e-8 <= score + 2e-8
    if fit.cell.is_mixture:
        posteriors = posteriors * (model.cluster_of_ == model.cluster_of_[path, None])
    assert_allclose(posteriors[np.arange(len(X)), path], posteriors.max(1), atol=1e-9)


@on_few
def test_copies_answer_alike(fit):
    model, X = fit.model, fit.X
    for twin in rh.load(fit.saved), pickle.loads(pickle.dumps(model)):
        assert twin.score(X) == approx(model.score(X), rel=1e-10)
        assert twin.n_parameters_ == model.n_parameters_
        assert_allclose(twin.predict_proba(X), model.predict_proba(X), atol=1e-9)


@on_few
def test_a_loaded_model_is_fitted_further_or_afresh(fit):
    further = rh.load(fit.saved).set_params(warm_start=True).fit(fit.X, **fit.cell.keywords())
    if fit.cell.option != "priors":
        assert further.log_likelihood_ >= fit.model.log_likelihood_ - 1e-6
    afresh = clone(rh.load(fit.saved)).fit(fit.X, **fit.cell.keywords())
    assert further.n_parameters_ == afresh.n_parameters_ == fit.model.n_parameters_
    if fit.cell.chain not in ("jump", "kronecker"):  # Their arguments hold the values that were saved.
        assert afresh.log_likelihood_ == approx(fit.model.log_likelihood_, rel=1e-6)


@on_fewest
def test_the_command_infers_as_python_does(fit):
    model, X, files = fit.model, fit.X, (fit.saved, fit.table)
    scores = fit.command("score", *files, "--each").set_index("sequence")["log_likelihood"]
    assert_allclose(scores[X["id"].unique()], model.score_sequences(X), rtol=1e-10)
    decoded = X[["id", "time"]].merge(fit.command("decode", *files, "-p"))
    assert_allclose(decoded.filter(regex=r"^p_\d"), model.predict_proba(X), atol=1e-9)
    assert_array_equal(decoded["state"], model.predict(X))
    filtered = X[["id", "time"]].merge(fit.command("filter", *files))
    assert_allclose(filtered.filter(regex=r"^p_\d"), model.filter(X), atol=1e-9)


@on_few
def test_the_command_forecasts_as_python_does(fit, capfd):
    fit.future.to_csv(fit.folder / "future.csv", index=False)
    future, flags = (
        (fit.future, ["--future", fit.folder / "future.csv"]) if fit.reads_future else (None, ["-n2"])
    )
    if fit.cell.is_mixture and fit.cell.family == "lagged":
        fit.run("forecast", fit.saved, fit.table, *flags, code=1)
        assert "quantiles only one step ahead" in capfd.readouterr().err
        return
    # The command uses the fit's labels unasked.
    expected = fit.model.forecast(fit.X, 2, future=future, each=True, **fit.cell.keywords())
    found = (
        fit.command("forecast", fit.saved, fit.table, *flags, "-q0.5")
        .set_index("id")
        .loc[fit.X["id"].unique()]
    )
    assert_allclose(found.filter(regex=r"^p_\d"), np.vstack(expected.state_probabilities), atol=1e-9)
    if fit.cell.family != "symbols":
        assert_allclose(found.filter(like="mean").iloc[:, 0], expected.mean[..., 0].ravel(), atol=1e-9)


@on_few
def test_the_command_samples_as_python_does(fit):
    cell = fit.cell
    future = fit.future.assign(id="unit 03")
    future.to_csv(fit.folder / "future.csv", index=False)
    reads = fit.reads_future or cell.has("start_covariates") or cell.clusters == "mixture-covariates"
    reads = reads or cell.is_random
    future, flags = (future, ["--future", fit.folder / "future.csv"]) if reads else (None, ["-n2"])
    values, states = fit.model.sample(2, random_state=5, future=future)
    found = fit.command("sample", fit.saved, *flags, "--seed=5")
    assert_array_equal(found["state"], states)
    assert found.iloc[:, 0].tolist() == approx(values[:, 0].tolist())


@on_fewest
def test_the_command_estimates_and_reports_as_python_does(fit):
    expected = pd.DataFrame(fit.model.estimates(fit.X).table)
    found = fit.command("estimates", fit.saved, fit.table)
    assert len(found) == fit.model.n_parameters_
    assert_allclose(found["estimate"], expected["estimate"], rtol=1e-9, atol=1e-12)
    assert_allclose(found["se"], expected["se"].astype(float), rtol=1e-3)
    fit.run("report", fit.saved, fit.table, "-o", fit.folder / "report.html")
    assert "NaN" not in (fit.folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize("afresh", [False, True])
@on_few
def test_a_saved_model_is_a_template(fit, afresh, capfd):
    again = fit.folder / "again.json"
    flags = ["--template", fit.saved, "-o", again, "--max-steps=4", *["--afresh", "--starts=1"] * afresh]
    fit.run("fit", fit.table, *flags, code=int(fit.cell.is_mixture))
    if fit.cell.is_mixture:
        assert "mixture" in capfd.readouterr().err
        return
    found = rh.load(again)
    assert found.n_parameters_ == fit.model.n_parameters_
    assert np.isfinite(found.score(fit.X))
    if not afresh and fit.cell.option != "priors":
        assert found.aic(fit.X) <= fit.model.aic(fit.X) + 1e-5


@on_fewest
def test_dask_agrees_or_refuses(fit):
    X, keywords = fit.X.sort_values("id", kind="stable"), fit.cell.keywords()
    frame = dd.from_pandas(X.reset_index(drop=True), 2)
    with dask.config.set(scheduler="synchronous"):
        assert fit.model.score(frame) == approx(fit.model.score(X), rel=1e-10)
        if fit.cell.is_random:
            with o.refused("random"):
                fit.cell.model().fit(frame, **keywords)
        else:
            expected = fit.cell.model().fit(X, **keywords).log_likelihood_
            assert fit.cell.model().fit(frame, **keywords).log_likelihood_ == approx(expected, rel=1e-8)


@on_few
def test_a_batch_that_was_seen_leaves_the_fit_near_its_peak_or_is_refused(fit):
    model = copy.deepcopy(fit.model)
    if fit.cell.is_mixture or fit.cell.is_random:
        with pytest.raises((AttributeError, ValueError), match=r"Mixture has no partial_fit|random"):
            model.partial_fit(fit.X)
        return
    model.partial_fit(fit.X).partial_fit(fit.X)
    assert model.n_parameters_ == fit.model.n_parameters_
    if fit.cell.option != "priors":
        assert model.score(fit.X) >= fit.model.score(fit.X) - 1


@on_few
def test_a_wait_begins_with_the_filter_and_only_gets_likelier(fit):
    if fit.cell.is_mixture:
        with pytest.raises(AttributeError, match="a Mixture has no time_to"):
            fit.model.time_to(2, fit.X)
        return
    arrived = fit.model.time_to(2, fit.X).probability([0, 1, 5])
    assert_allclose(arrived[0], fit.model.filter(fit.X)[fit.last, 2], atol=1e-9)
    assert (np.diff(arrived, axis=0) >= -1e-12).all() and (arrived <= 1 + 1e-12).all()


def test_clusters_are_told_apart_by_when_they_enter_an_exact_state(fits):
    fit = fits(Cell("rates-exact", "gaussian", "none", "mixture"))
    assert_allclose(fit.model.filter(fit.X)[fit.last], fit.model.predict_proba(fit.X)[fit.last], atol=1e-9)


def test_a_kronecker_chain_is_fitted_from_uniform_factors():
    even, X = np.full((2, 2), 0.5), Cell("plain", "gaussian", "none", "single").frame()
    model = rh.HMM(4, {"y": rh.Gaussian()}, transitions=rh.Kronecker(even, even), n_init=1, random_state=0)
    for own in model, rh.Mixture(model, 1):
        assert own.fit(X, groups="id").log_likelihood_ > rh.HMM(1).fit(X[["y"]]).log_likelihood_ + 100


@pytest.mark.parametrize("clusters", [1, 2])
@pytest.mark.parametrize("durations", [rh.Poisson(rate=[2, 3]), rh.NegativeBinomial(mean=[2, 3], shape=2)])
def test_partitions_whose_longest_stays_differ_add_up(durations, clusters):
    lengths = [10] * 3500 + [35] * 1000  # More rows than a fit fetches whole.
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(len(lengths)), lengths)
    X = pd.DataFrame({"id": ids, "y": rng.normal(3 * (np.cumsum(rng.random(len(ids)) < 0.15) % 2))})
    given = {"startprob": [0.5, 0.5], "transmat": [[0, 1], [1, 0]], "n_iter": 2, "n_init": 1, "n_jobs": 1}
    models = [
        rh.HMM(2, {"y": rh.Gaussian(mean=[own, 3], covariance=1.0)}, durations=durations, **given)
        for own in range(clusters)
    ]
    model = models[0] if clusters == 1 else rh.Mixture(models, cluster_weights=[0.5, 0.5])
    with dask.config.set(scheduler="synchronous"):
        found = clone(model).fit(dd.from_pandas(X, 2), groups="id")
    assert found.log_likelihood_ == approx(model.fit(X, groups="id").log_likelihood_, rel=1e-9)


@pytest.mark.parametrize(
    ("arguments", "name", "values"),
    [
        ({"startprob": [0.2, 0.8]}, "startprob", lambda model: model.startprob_),
        ({"transmat": STICKY}, "transmat", lambda model: model.transmat_),
        ({"end": "free", "endprob": [0.1, 0.02]}, "endprob", lambda model: model.endprob_),
        ({"durations": rh.Poisson(rate=[2, 5])}, "durations.rate", lambda model: model.durations_.rate),
        ({"emissions": {"y": rh.Gaussian(mean=[1, 7])}}, "y.mean", lambda model: model.emissions_["y"].mean),
    ],
)
def test_a_clone_of_a_loaded_model_holds_what_the_model_held(arguments, name, values, tmp_path):
    X, quick = (
        Cell("plain", "gaussian", "none", "single").frame(),
        {"n_init": 1, "n_iter": 3, "random_state": 0},
    )
    model = rh.HMM(2, **{"emissions": {"y": rh.Gaussian()}} | arguments, fixed=[name], **quick)
    model.fit(X, groups="id").save(tmp_path / "model.json")
    again = clone(rh.load(tmp_path / "model.json")).fit(X[:200], groups="id")
    assert_allclose(values(again), values(model), rtol=1e-12)


def test_a_held_spread_from_the_command_stays_held_in_python(fits):
    fit = fits(Cell("plain", "gaussian", "random", "single"))
    file = json.loads(fit.saved.read_text("utf-8"))
    del file["notes"]
    (spread,) = (own for name, own in file["emissions"][0]["parameters"].items() if "sd" in name)
    spread |= {"values": np.full(np.shape(spread["values"]), 0.25).tolist(), "fixed": True}
    (fit.folder / "held.json").write_text(json.dumps(file), "utf-8")
    model = clone(rh.load(fit.folder / "held.json")).set_params(n_init=1, n_iter=3).fit(fit.X, groups="id")
    assert_allclose(model.random_effects_["y.mean"]["id"].sd, 0.25)


@pytest.mark.parametrize("rows", [300, 5000])
def test_a_binary_column_is_drawn_as_dots_and_has_residuals_only_if_named(rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"hit": rng.integers(0, 2, rows), "y": rng.normal(size=rows)})
    model = rh.HMM(1, {"hit": rh.Bernoulli(), "y": rh.Gaussian()}).fit(X)
    (dots,) = model.plot(X).axes[0].lines
    assert dots.get_linestyle() == "None" and set(dots.get_ydata()) == {0, 1}
    assert [axes.get_title() for axes in model.plot_residuals(X).axes] == ["y", "y"]
    assert [axes.get_title() for axes in model.plot_residuals(X, columns="hit").axes] == ["hit", "hit"]
    with o.refused("columns='hit'"):
        rh.HMM(1, {"hit": rh.Bernoulli()}).fit(X).plot_residuals(X)
    pyplot.close("all")


def test_a_fit_that_stops_early_counts_no_zeros_that_the_data_lack():
    cell = Cell("rates-exact", "gamma", "regression", "single")
    early, done = (cell.model().set_params(n_iter=steps) for steps in (4, None))
    counts = [model.fit(cell.frame(), **cell.keywords()).n_parameters_ for model in (early, done)]
    assert counts == [15, 15]
