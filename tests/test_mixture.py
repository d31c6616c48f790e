"""Mixtures of whole models. The reference is one chain whose matrix has a block for each cluster."""

import copy
import io
import json
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import linalg, stats
from scipy.special import softmax

import oracle as o
import rapidhmm as rh
from test_command import run

MATRICES = o.sticky(2, 0.9), o.sticky(3, 0.5)
STARTS = np.array([0.3, 0.7]), np.array([0.2, 0.3, 0.5])
MEANS = np.array([0.0, 3.0]), np.array([-1.0, 1.5, 4.0])
WORDS = np.array([[0.8, 0.2], [0.3, 0.7]]), np.array([[0.5, 0.5], [0.9, 0.1], [0.1, 0.9]])
LOGIT = np.array([[0.0, 0.0], [-0.5, 1.0]])


def known(covariates=None, **options):
    models = [
        rh.HMM(
            len(start),
            {
                "y": rh.Gaussian(mean=means, covariance=np.ones(len(start))),
                "word": rh.Categorical(probabilities=words, symbols=["a", "b"]),
            },
            startprob=start,
            transmat=matrix,
            **options,
        )
        for start, matrix, means, words in zip(STARTS, MATRICES, MEANS, WORDS, strict=True)
    ]
    mixture = rh.Mixture(models, covariates=covariates, cluster_weights=[0.6, 0.4])
    if covariates:
        mixture.cluster_coefficients_ = LOGIT
    mixture.groups_ = "id"
    return mixture


def panel(count=30, rows=8, seed=0):
    rng, parts = np.random.default_rng(seed), []
    for number in range(count):
        age = rng.normal()
        cluster = int(rng.random() < softmax(LOGIT @ [1, age])[1])
        path = [rng.choice(len(STARTS[cluster]), p=STARTS[cluster])]
        while len(path) < rows + number % 3:
            path.append(rng.choice(len(STARTS[cluster]), p=MATRICES[cluster][path[-1]]))
        words = np.where(rng.random(len(path)) < WORDS[cluster][path, 0], "a", "b")
        parts += zip(
            [number] * len(path), rng.normal(MEANS[cluster][path]), words, [age] * len(path), strict=True
        )
    return pd.DataFrame(parts, columns=["id", "y", "word", "age"])


def reference(rows, covariates=None, stops=None):
    """The predicted, filtered and smoothed probabilities of one sequence, and the density of each row."""
    weights = softmax(LOGIT @ [1, rows["age"].iloc[0]]) if covariates else [0.6, 0.4]
    matrix = linalg.block_diag(*MATRICES) * (1 if stops is None else 1 - stops[:, None])
    b = stats.norm.pdf(rows["y"].to_numpy()[:, None], np.concatenate(MEANS))
    b *= np.vstack(WORDS).T[(rows["word"] == "b").to_numpy(int)]
    predicted, filtered, scales = (
        [np.concatenate([w * s for w, s in zip(weights, STARTS, strict=True)])],
        [],
        [],
    )
    for own in b:
        scales.append(predicted[-1] @ own)
        filtered.append(predicted[-1] * own / scales[-1])
        predicted.append(filtered[-1] @ matrix / (filtered[-1] @ matrix).sum())
    betas = [np.ones(5) if stops is None else stops]
    for own in b[:0:-1]:
        betas.append(matrix @ (own * betas[-1]))
    smoothed = filtered * np.array(betas[::-1])
    return (
        np.array(predicted),
        np.array(filtered),
        smoothed / smoothed.sum(1, keepdims=True),
        np.array(scales),
    )


def references(frame, *arguments):
    return zip(*(reference(rows, *arguments) for _, rows in frame.groupby("id")), strict=True)


def unfitted(clusters=2, **options):
    return rh.Mixture(
        rh.HMM(2, {"y": rh.Gaussian(), "word": rh.Categorical()}), clusters, random_state=0, **options
    )


@pytest.fixture(scope="module")
def fitted():
    frame = panel(200, 20)
    models = [rh.HMM(states, {"y": rh.Gaussian(), "word": rh.Categorical()}) for states in (2, 3)]
    return rh.Mixture(models, covariates="age", random_state=0).fit(frame, groups="id"), frame


@pytest.mark.parametrize("covariates", [None, "age"])
def test_inference_is_that_of_the_block_chain(covariates):
    mixture, frame = known(covariates), panel()
    _, filtered, smoothed, scales = references(frame, covariates)
    scores = [np.log(own).sum() for own in scales]
    assert_allclose(mixture.score_sequences(frame), scores, rtol=1e-12)
    assert_allclose(mixture.predict_proba(frame), np.vstack(smoothed), atol=1e-12)
    assert_allclose(mixture.filter(frame), np.vstack(filtered), atol=1e-12)
    clusters = np.array([np.bincount(mixture.cluster_of_, own[0]) for own in smoothed])
    assert_allclose(mixture.cluster_probabilities(frame), clusters, atol=1e-12)
    weights = np.arange(30) % 4
    assert mixture.score(frame, weights=weights) == approx(weights @ scores, rel=1e-12)

    path = mixture.predict(frame)
    for (number, rows), cluster in zip(frame.groupby("id"), clusters.argmax(1), strict=True):
        assert_array_equal(path[frame["id"] == number], mixture.models_[cluster].predict(rows) + 2 * cluster)
    paths = mixture.sample_paths(frame[:17], n=3000, random_state=0)
    assert_allclose(np.eye(5)[paths].mean(0), np.vstack(smoothed[:2]), atol=0.04)


@pytest.mark.parametrize("stops", [None, np.array([0.1, 0.3, 0.05, 0.2, 0.4])], ids=["open", "free end"])
def test_predictions_mix_those_of_the_clusters(stops):
    mixture, frame, means = (
        known("age", end=None if stops is None else "free"),
        panel(),
        np.concatenate(MEANS),
    )
    if stops is not None:
        mixture.models_[0].endprob_, mixture.models_[1].endprob_ = stops[:2], stops[2:]
    predicted, filtered, smoothed, scales = references(frame, "age", stops)
    before, steps = np.vstack([own[:-1] for own in predicted]), mixture.one_step(frame)

    def below(values, shares):
        return (shares * stats.norm.cdf(values[:, None], means)).sum(1)

    assert_allclose(mixture.predict_proba(frame), np.vstack(smoothed), atol=1e-12)
    assert_allclose(steps.state_probabilities, before, atol=1e-12)
    assert_allclose(steps.log_density, np.log(np.concatenate(scales)), atol=1e-12)
    assert_allclose(steps.mean[:, 0], before @ means, atol=1e-12)
    assert_allclose(steps.probabilities["word"], before @ np.vstack(WORDS), atol=1e-12)
    assert_allclose(below(steps.quantile(0.8)[:, 0], before), 0.8, atol=1e-12)
    assert_allclose(
        mixture.residuals(frame)[:, 0], stats.norm.ppf(below(frame["y"].to_numpy(), before)), atol=1e-8
    )

    forecast, next_rows = mixture.forecast(frame, 2, each=True), np.array([own[-1] for own in predicted])
    later = next_rows @ (linalg.block_diag(*MATRICES) * (1 if stops is None else 1 - stops[:, None]))
    later /= later.sum(1, keepdims=True)
    assert_allclose(forecast.state_probabilities, np.stack([next_rows, later], 1), atol=1e-12)
    assert_allclose(below(forecast.quantile(0.1)[:, 1, 0], later), 0.1, atol=1e-12)

    stream, rows = mixture.stream(), frame[frame["id"] == 0]
    assert_allclose(np.vstack([stream.update(rows[:3]), stream.update(rows[3:])]), filtered[0], atol=1e-12)


def test_a_row_can_rule_a_cluster_out():
    def die(*probabilities):
        return rh.HMM(1, rh.Categorical(probabilities=[probabilities]), startprob=[1], transmat=[[1]])

    mixture, rolls = (
        rh.Mixture([die(1, 0, 0), die(0.5, 0.5, 0)], cluster_weights=[0.5, 0.5]),
        np.array([0, 1, 0]),
    )
    assert_allclose(mixture.filter(rolls), [[2 / 3, 1 / 3], [0, 1], [0, 1]])
    assert_allclose(mixture.stream().update(rolls[:, None]), mixture.filter(rolls))
    assert_allclose(mixture.one_step(rolls).probabilities[0][:, 0], [3 / 4, 5 / 6, 1 / 2])
    assert_allclose(mixture.forecast(rolls).state_probabilities, [[0, 1]])
    assert_array_equal(mixture.cluster_probabilities(rolls), [[0, 1]])
    assert mixture.score(np.array([0, 2])) == -np.inf
    for method in mixture.predict, mixture.filter, mixture.predict_cluster:
        with o.refused("sequence 1 is impossible"):
            method(np.array([0, 0, 2]), [1, 2])


def test_samples_follow_the_clusters_logit():
    mixture, future = known("age"), pd.DataFrame({"age": [2.0] * 4})
    clusters = np.array(
        [mixture.cluster_of_[mixture.sample(4, seed, future=future)[1]] for seed in range(400)]
    )
    assert (clusters == clusters[:, :1]).all()
    assert_allclose(mixture.cluster_weights_at({"age": 2}), softmax(LOGIT @ [1, 2]))
    assert clusters.mean() == approx(softmax(LOGIT @ [1, 2])[1], abs=0.06)
    assert known().sample(3, 0, currstate=3)[1][0] == 3


def test_the_search_finds_clusters_with_different_numbers_of_states(fitted):
    mixture, frame = fitted
    assert 0 < mixture.log_likelihood_ - known("age").score(frame) < 30
    assert mixture.log_likelihood_ == approx(mixture.score(frame), rel=1e-12)
    for model, means in zip(mixture.models_, MEANS, strict=True):
        assert_allclose(np.ravel(model.emissions_["y"].mean), means, atol=0.25)
    assert mixture.n_parameters_ == 2 + (1 + 2 + 4 + 2) + (2 + 6 + 6 + 3)
    assert_allclose(mixture.cluster_weights_, mixture.cluster_probabilities(frame).mean(0), atol=1e-9)


def test_standard_errors_are_those_of_the_numerical_hessian():
    frame = panel(80)
    held = ["startprob", "transmat", "y.covariance", "word.probabilities"]
    mixture = known("age", fixed=held).fit(frame, groups="id")
    found = mixture.estimates(frame)
    table = pd.DataFrame(found.table)
    assert [*zip(table["parameter"], table["cluster"], strict=True)][1:3] == [
        ("cluster_weights", 1),
        ("y.mean", 0),
    ]

    def score(point):
        moved = copy.deepcopy(mixture)
        moved.cluster_coefficients_[1] = point[:2]
        moved.models_[0].emissions_["y"].mean, moved.models_[1].emissions_["y"].mean = point[2:4], point[4:]
        return moved.score(frame)

    point, steps = table["estimate"].to_numpy(), 1e-3 * np.eye(7)
    falls = [
        [
            score(point + a - b) + score(point - a + b) - score(point + a + b) - score(point - a - b)
            for a in steps
        ]
        for b in steps
    ]
    assert_allclose(found.covariance, np.linalg.inv(np.array(falls) / 4e-6), atol=1e-5)
    errors = mixture.standard_errors(frame)
    assert_allclose(errors["cluster_coefficients"][1], table["se"][:2])
    assert_allclose(np.ravel(errors["models"][1]["y.mean"]), table["se"][4:])
    assert "Cluster 1. Transitions" in repr(mixture.summary(frame))


def test_a_weight_counts_as_copies():
    frame, weights = panel(40), np.arange(40) % 3
    copies = pd.concat(
        [frame[weights[frame["id"]] > n].assign(id=lambda f, n=n: f["id"] + 100 * n) for n in (0, 1)]
    )
    weighted = known("age").set_params(n_iter=5).fit(frame, groups="id", weights=weights)
    repeated = known("age").set_params(n_iter=5).fit(copies, groups="id")
    assert weighted.log_likelihood_ == approx(repeated.log_likelihood_, rel=1e-9)
    assert_allclose(weighted.models_[1].transmat_, repeated.models_[1].transmat_, atol=1e-8)
    assert weighted.bic(frame, weights=weights) == approx(repeated.bic(copies))


def test_clusters_may_have_formulas_of_their_own():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {"id": np.arange(1200) // 20, "x": rng.normal(size=1200), "site": rng.choice([*"pq"], 1200)}
    )
    frame["y"] = rng.normal(np.where(frame["id"] % 3 == 0, 2 * frame["x"], 3 * (frame["site"] == "q")))
    models = [rh.HMM(1, {"y": rh.Gaussian(covariates=formula)}) for formula in ("x", "site")]
    mixture = rh.Mixture(models, random_state=0).fit(frame, groups="id")
    assert_array_equal(mixture.predict_cluster(frame), np.arange(60) % 3 > 0)
    each = np.column_stack([model.score_sequences(frame) for model in mixture.models_])
    assert_allclose(mixture.score_sequences(frame), np.log(np.exp(each) @ mixture.cluster_weights_))


def test_select_finds_the_number_of_clusters():
    rng, ids = np.random.default_rng(2), np.arange(900) // 10
    frame = pd.DataFrame({"id": ids, "n": rng.poisson(np.array([1, 1, 1, 5, 5, 12])[ids % 6])})
    mixture = rh.Mixture(rh.HMM(1, {"n": rh.Poisson()}), random_state=0)
    choice = rh.select(mixture, frame, groups="id", n_clusters=range(1, 5))
    assert [row["parameters"] for row in choice.table] == [1, 3, 5, 7]
    assert_allclose(choice.best.cluster_weights_, [1 / 2, 1 / 3, 1 / 6], atol=0.01)


def test_one_seed_gives_one_fit_whatever_the_threads():
    one, two = (unfitted(n_jobs=n_jobs, n_init=8).fit(panel(), groups="id") for n_jobs in (1, 2))
    assert one.log_likelihood_ == two.log_likelihood_


def test_files_and_pickles_keep_a_mixture(fitted, tmp_path):
    mixture, frame = fitted
    mixture.save(tmp_path / "model.json")
    for again in rh.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(mixture)):
        assert_array_equal(again.predict_proba(frame), mixture.predict_proba(frame))
        assert_array_equal(again.cluster_weights_, mixture.cluster_weights_)
        assert (again.n_parameters_, again.cluster_terms_) == (mixture.n_parameters_, ["intercept", "age"])
        again.set_params(warm_start=True).fit(frame, groups="id")
        assert again.log_likelihood_ == approx(mixture.log_likelihood_, abs=0.01)


def test_dask_gives_what_memory_gives():
    frame = panel()
    with dask.config.set(scheduler="synchronous"):
        spread = dd.from_pandas(frame, npartitions=3)
        here, there = (known("age").set_params(n_iter=3).fit(X, groups="id") for X in (frame, spread))
        assert there.log_likelihood_ == approx(here.log_likelihood_, rel=1e-12)
        assert there.bic(spread) == approx(here.bic(frame))
        assert_allclose(there.cluster_probabilities(spread), here.cluster_probabilities(frame), atol=1e-10)
        assert_array_equal(there.predict(spread).compute(), here.predict(frame))
        here, there = (unfitted(n_init=4).fit(X, groups="id") for X in (frame, spread))
        assert there.log_likelihood_ == approx(here.log_likelihood_, rel=1e-9)


def test_the_plot_has_a_panel_for_each_cluster_and_column(fitted):
    import matplotlib

    matplotlib.use("Agg")
    mixture, frame = fitted
    images = [image for panel in mixture.plot(frame).axes for image in panel.images]
    assert [len(image.get_array()) for image in images] == [*np.bincount(mixture.predict_cluster(frame))] * 3


def test_the_commands_take_a_mixture(fitted, tmp_path):
    (mixture, frame), model, rows = fitted, tmp_path / "model.json", tmp_path / "rows.csv"
    mixture.save(model)
    frame.to_csv(rows, index=False)

    def table(*arguments):
        return pd.read_csv(io.StringIO(run(*arguments)))

    decoded = table("decode", model, rows, "--probabilities")
    assert_array_equal(decoded["state"], mixture.predict(frame))
    assert_array_equal(decoded["cluster"], mixture.cluster_of_[decoded["state"]])
    assert_allclose(table("filter", model, rows).filter(like="p_"), mixture.filter(frame), atol=1e-6)
    assert_allclose(
        table("score", model, rows, "--each").filter(like="p_cluster"),
        mixture.cluster_probabilities(frame),
        atol=1e-6,
    )
    assert_allclose(
        table("forecast", model, rows, "-n", 1)["y_mean"],
        mixture.forecast(frame, each=True).mean[:, 0, 0],
        atol=1e-5,
    )
    frame[["age"]][:9].to_csv(tmp_path / "ages.csv", index=False)
    drawn = table("sample", model, "--future", tmp_path / "ages.csv")
    assert len(drawn) == 9
    assert_array_equal(drawn["cluster"], mixture.cluster_of_[drawn["state"]])
    page = run("report", model, rows)
    assert all(title in page for title in ("2 clusters in rows.csv", "Cluster 1: word", "Cluster 0: states"))

    flags = "--states", 2, "--group", "id", "--clusters", "1-2", "--cluster-covariates", "age", "--json"
    fit = json.loads(run("fit", rows, *flags, "-o", model))
    assert [row["clusters"] for row in fit["selection"]] == [1, 2]
    assert rh.load(model).score(frame) == approx(fit["log_likelihood"], rel=1e-12)


def one(family=None, column="y"):
    return rh.HMM(1, {column: family or rh.Gaussian()})


@pytest.mark.parametrize(
    ("cause", "attempt"),
    [
        ("n_clusters", lambda X: rh.Mixture(one(), 0).fit(X, groups="id")),
        ("n_clusters", lambda X: rh.Mixture([one(), one()], 3).fit(X, groups="id")),
        ("at least as many sequences", lambda X: rh.Mixture(one()).fit(X[["y"]])),
        ("same columns", lambda X: rh.Mixture([one(), one(column="age")]).fit(X, groups="id")),
        ("a density in the other", lambda X: rh.Mixture([one(), one(rh.Poisson())]).fit(X, groups="id")),
        ("shared term", lambda X: rh.Mixture(one(), covariates="shared(age)").fit(X, groups="id")),
        ('row 8, column "age"', lambda X: known("age").score(X.assign(age=X["age"].mask(X["id"] == 1)))),
        ("cluster_weights", lambda X: known().set_params(cluster_weights=[0.5, 0.6]).score(X)),
        ("no lag", lambda X: known().stream(lag=2)),
        ("not of a list", lambda X: rh.select(known(), X)),
        ("needs a mixture", lambda X: rh.select(one(), X, n_clusters=[2])),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(cause, attempt):
    with o.refused(cause):
        attempt(panel())


def test_what_belongs_to_one_model_points_to_the_clusters():
    with pytest.raises(AttributeError, match=r"models_\[0\].effects"):
        known().effects(panel(), "age")
    with o.refused("models_"):
        known().transmat_ = np.eye(5)


@pytest.mark.parametrize(
    "name", ["endprob_", "rates_", "transitions_", "durations_", "transition_coefficients_", "emissions_"]
)
def test_no_parameter_of_a_chain_is_set_on_the_mixture_in_vain(name):
    with pytest.raises(AttributeError, match=rf"models_\[0\].{name}"):
        getattr(known(), name)
    with o.refused(name):
        setattr(known(), name, [0.5, 0.5])
    with pytest.raises(ValueError, match="call fit first"):
        unfitted().predict(panel())
