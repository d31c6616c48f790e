"""Sandwich standard errors, and those of a penalised fit, against their closed forms."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rapidhmm as rh
from test_command import run


@pytest.fixture(scope="module")
def survey():
    """Forty households with weights, whose rows have errors in common."""
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(40), 12)
    x = rng.normal(size=40)[ids] + rng.normal(size=480)
    y = 1 + 0.5 * x + rng.normal(size=40)[ids] + rng.normal(size=480)
    return pd.DataFrame({"id": ids, "x": x, "y": y, "w": rng.uniform(100, 900, 40)[ids]})


def sandwich(information, scores):
    bread = np.linalg.inv(information)
    return bread @ np.cov(scores.T) @ bread * len(scores)


def test_a_weighted_regression_has_the_cluster_robust_errors_of_a_survey(survey):
    model = rh.HMM(1, {"y": rh.Gaussian(covariates="x")}).fit(survey, groups="id", weights="w")
    estimates = model.estimates(survey, sandwich=True)
    design, w = np.column_stack([np.ones(480), survey.x]), survey.w.to_numpy()[:, None]
    own = [place for place, row in enumerate(estimates.table) if row["parameter"] == "y.mean"]
    residuals = survey.y.to_numpy() - design @ [estimates.table[place]["estimate"] for place in own]
    scores = (w * design * residuals[:, None]).reshape(40, 12, 2).sum(1)
    assert_allclose(
        estimates.covariance[np.ix_(own, own)], sandwich(design.T @ (w * design), scores), rtol=1e-4
    )


def test_two_states_have_the_sandwich_of_their_sequences_scores(survey):
    frame = survey.assign(y=survey.y + 6 * (np.arange(480) // 5 % 2))
    family = rh.Gaussian(covariance=[2.0, 2.0])
    held = {"startprob": [0.5, 0.5], "transmat": [[0.8, 0.2], [0.2, 0.8]]}
    model = rh.HMM(2, {"y": family}, **held, fixed=[*held, "y.covariance"], random_state=0)
    model.fit(frame, groups="id", weights="w")

    def weighted(means):
        twin = rh.HMM(2, {"y": rh.Gaussian(mean=means, covariance=[2.0, 2.0])}, **held)
        return twin.score_sequences(frame, groups="id") * frame.w.to_numpy()[::12]

    def scores(means):
        return (
            np.column_stack([weighted(means + step) - weighted(means - step) for step in 1e-4 * np.eye(2)])
            / 2e-4
        )

    means = model.emissions_["y"].mean
    information = (
        np.array([(scores(means - step) - scores(means + step)).sum(0) for step in 1e-3 * np.eye(2)]) / 2e-3
    )
    expected = np.sqrt(sandwich(information, scores(means)).diagonal())
    assert_allclose(model.standard_errors(frame, sandwich=True)["y.mean"], expected, rtol=1e-4)


@pytest.mark.parametrize("formula", ["x", "x + random(id)"])
def test_the_scale_of_the_weights_does_not_matter(survey, formula):
    def bands(frame):
        model = rh.HMM(1, {"y": rh.Gaussian(covariates=formula)}).fit(frame, groups="id", weights="w")
        return model.effects(frame, "x", sandwich=True).means["y"].upper

    assert_allclose(bands(survey), bands(survey.assign(w=survey.w / 500)), atol=1e-3)


def test_random_effects_make_clusters_of_the_sequences_that_they_link(survey):
    frame = survey.assign(visit=np.arange(480) // 3)
    model = rh.HMM(1, {"y": rh.Gaussian(covariates="random(id)")}).fit(frame, groups="visit")
    # In a balanced design the intercept is the mean of the levels' means.
    expected = frame.groupby("id").y.mean().std() / np.sqrt(40)
    assert_allclose(model.estimates(frame, sandwich=True).table[0]["se"], expected, rtol=1e-3)


def test_one_sequence_has_no_sandwich(survey):
    model = rh.HMM(1).fit(survey[["y"]])
    with pytest.raises(ValueError, match="only one; name the groups"):
        model.summary(survey[["y"]], sandwich=True)
    with pytest.raises(ValueError, match="need the training data"):
        model.summary(sandwich=True)


@pytest.mark.parametrize("formula", ["x", "x + random(id)"])
def test_a_penalty_adds_to_the_information(survey, formula):
    held = {"y.covariance": 1.0} | ({"y.mean_sd(id)": 0.5} if "random" in formula else {})
    model = rh.HMM(1, {"y": rh.Gaussian(covariates=formula, penalty=300)}, fixed=held).fit(
        survey, groups="id"
    )
    design, together = np.column_stack([np.ones(480), survey.x]), np.equal.outer(*[survey.id.to_numpy()] * 2)
    weighted = np.linalg.solve(np.eye(480) + held.get("y.mean_sd(id)", 0) ** 2 * together, design)
    covariance = np.linalg.inv(design.T @ weighted + np.diag([0, 300]))
    estimates = model.estimates(survey)
    assert_allclose(
        [row["estimate"] for row in estimates.table], covariance @ weighted.T @ survey.y, atol=1e-4
    )
    assert_allclose(estimates.covariance, covariance, rtol=1e-4)


def test_the_command_line_gives_the_same_errors(survey, tmp_path):
    data, saved = tmp_path / "survey.csv", tmp_path / "model.json"
    survey.to_csv(data, index=False)
    run(
        "fit",
        data,
        "-k",
        1,
        "--group",
        "id",
        "--weights",
        "w",
        "--columns",
        "y",
        "--covariates",
        "x",
        "-o",
        saved,
    )
    expected = pd.DataFrame(rh.load(saved).estimates(survey, sandwich=True).table)
    assert_allclose(
        pd.read_csv(io.StringIO(run("estimates", saved, data, "--sandwich"))).se, expected.se, rtol=1e-6
    )
    page = run("report", saved, data, "--sandwich")
    assert "sandwich" in page and f"± {expected.se[1]:.2g}" in page
