"""Random intercepts, against linear mixed models, a plain Laplace approximation and quadrature."""

import copy
import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import optimize, special, stats

import rapidhmm as rh
from test_command import run


def walk(rng, leaving, rows):
    """Paths through two states, given each sequence's probability of leaving either one."""
    states = np.zeros((len(leaving), rows), int)
    states[:, 0] = rng.random(len(leaving)) < 0.5
    for row in range(1, rows):
        chance = leaving[np.arange(len(leaving)), states[:, row - 1]]
        states[:, row] = states[:, row - 1] ^ (rng.random(len(leaving)) < chance)
    return states


def panel(**columns):
    """A frame of arrays that are individuals × rows."""
    count, rows = next(iter(columns.values())).shape
    names = np.repeat([f"a{number:03}" for number in range(count)], rows)
    return pd.DataFrame({"id": names} | {name: values.ravel() for name, values in columns.items()})


def herd(seed=0, count=20, rows=30, spread=0.7, gap=5.0):
    rng = np.random.default_rng(seed)
    states, x = walk(rng, np.full((count, 2), 0.2), rows), rng.normal(size=(count, rows))
    return panel(y=rng.normal(gap * states + 0.5 * x + rng.normal(0, spread, (count, 1))), x=x)


def fit(frame, formula="x + random(id)", states=2, family=rh.Gaussian, **settings):
    return rh.HMM(states, {"y": family(covariates=formula)}, random_state=0, **settings).fit(
        frame, groups="id"
    )


@pytest.fixture(scope="module")
def frame():
    return herd()


@pytest.fixture(scope="module")
def model(frame):
    return fit(frame, transition_covariates="shared(random(id))")


def column(rows, field, **wanted):
    return np.array([row[field] for row in rows if wanted.items() <= row.items()])


def derivatives(function, point, step):
    """The gradient and the Hessian, by central differences."""
    moves = np.eye(len(point)) * step
    gradient = np.array([function(point + a) - function(point - a) for a in moves]) / (2 * step)

    def corners(a, b):
        return (
            function(point + a + b)
            - function(point + a - b)
            - function(point - a + b)
            + function(point - a - b)
        )

    return gradient, np.array([[corners(a, b) for a in moves] for b in moves]) / (4 * step**2)


def assert_is_the_peak(function, point, errors, step=1e-3, rtol=2e-3):
    gradient, hessian = derivatives(function, point, step)
    covariance = np.linalg.inv(-hessian)
    assert gradient @ covariance @ gradient / 2 < 1e-4
    assert_allclose(errors, np.sqrt(covariance.diagonal()), rtol=rtol)


# One Gaussian state is a linear mixed model, for which the approximation is exact


@pytest.mark.parametrize("design", ["one factor", "nested", "crossed", "within sequences"])
def test_one_gaussian_state_is_a_linear_mixed_model(design):
    rng, rows = np.random.default_rng(1), np.arange(96)
    other = {"nested": rows // 16, "crossed": rows // 4 % 5, "within sequences": rows % 4}.get(design)
    frame = pd.DataFrame({"id": rows // 8, "trip": rows // 4, "site": other, "x": rng.normal(size=96)})
    factors = ["id"] if other is None else ["id", "site"]
    dummies = [pd.get_dummies(frame[name]).to_numpy(float) for name in factors]
    frame["y"] = 3 + frame.x + rng.normal(size=96) + sum(z @ rng.normal(0, 2, z.shape[1]) for z in dummies)
    formula = " + ".join(["x", *(f"random({name})" for name in factors)])
    model = rh.HMM(1, {"y": rh.Gaussian(covariates=formula)}).fit(frame, groups="trip")
    estimates = model.estimates(frame)

    def covariance(point):
        return point[-1] * np.eye(96) + sum(
            sd**2 * z @ z.T for sd, z in zip(point[2:-1], dummies, strict=True)
        )

    def exact(point):
        return stats.multivariate_normal.logpdf(frame.y, point[0] + point[1] * frame.x, covariance(point))

    point = column(estimates.table, "estimate")
    assert [*column(estimates.table, "term")] == [
        "intercept",
        "x",
        *(f"sd({name})" for name in factors),
        None,
    ]
    assert model.log_likelihood_ == approx(exact(point), abs=1e-6)
    assert model.aic(frame) == approx(2 * len(point) - 2 * exact(point), abs=1e-5)
    assert_is_the_peak(exact, point, column(estimates.table, "se"))

    def predictions(point):
        residuals = frame.y - point[0] - point[1] * frame.x
        return point[2] ** 2 * dummies[0].T @ np.linalg.solve(covariance(point), residuals)

    assert_allclose(
        column(estimates.random_effects, "estimate", term="random(id)"), predictions(point), atol=1e-6
    )
    assert_allclose(model.random_effects_["y.mean"]["id"].effects, [predictions(point)], atol=1e-6)
    known = point[2] ** 2 - point[2] ** 4 * np.diag(
        dummies[0].T @ np.linalg.solve(covariance(point), dummies[0])
    )
    slopes = optimize.approx_fprime(point, predictions)
    errors = np.sqrt(known + np.diag(slopes @ estimates.covariance @ slopes.T))
    assert_allclose(column(estimates.random_effects, "se", term="random(id)"), errors, rtol=1e-3)


# Two states, with one effect for each individual


def forward(logs, start, matrices):
    """The log-likelihoods of sequences, given arrays whose first axes run over them. `logs` has rows next."""
    filtered, total = start, 0.0
    for row in range(logs.shape[-2]):
        predicted = np.einsum("...i,...ij->...j", filtered, matrices) if row else start
        joint = predicted * np.exp(logs[..., row, :])
        total, filtered = total + np.log(joint.sum(-1)), joint / joint.sum(-1, keepdims=True)
    return total


def two_by_two(leaving):
    first, second = np.moveaxis(leaving, -1, 0)
    return np.stack([np.stack([1 - first, first], -1), np.stack([second, 1 - second], -1)], -2)


class Counts:
    """Poisson counts whose rates, or odds of leaving, are shifted by a normal draw for each individual."""

    def __init__(self, shifts_moves):
        rng, self.shifts_moves = np.random.default_rng(2), shifts_moves
        truth = np.array([-1.5, -1.2, 0.8, 0.5, 2.2] if shifts_moves else [0.2, 0.25, 0.5, 2.2, 0.3])
        leaving, rates, _ = self.parts(truth, rng.normal(size=40))
        self.y = rng.poisson(np.take_along_axis(rates, walk(rng, leaving, 40), 1))
        self.frame, formula = panel(y=self.y), "shared(random(id))"
        self.model = rh.HMM(
            2,
            {"y": rh.Poisson(covariates=None if shifts_moves else formula)},
            transition_covariates=formula if shifts_moves else None,
            startprob=[0.5, 0.5],
            fixed=["startprob"],
            random_state=0,
        ).fit(self.frame, groups="id")

    def parts(self, point, z):
        shift = z[..., None] * np.ones(2)
        if self.shifts_moves:
            return (
                special.expit(point[:2] + point[2] * shift),
                np.abs(point[3:]) * [1, 4] + 0 * shift,
                point[2],
            )
        return point[:2] + 0 * shift, np.exp(point[2:4] + point[4] * shift), point[4]

    def joint(self, point, z):
        leaving, rates, _ = self.parts(point, z)
        y, rates = self.y[..., None], rates[..., None, :]
        logs = y * np.log(rates) - rates - special.gammaln(y + 1)
        return forward(logs, np.full(2, 0.5), two_by_two(leaving)) - z**2 / 2

    def laplace(self, point, z):
        for _ in range(5):
            behind, here, ahead = self.joint(point, z + np.array([[-1e-3], [0], [1e-3]]))
            curvature = (2 * here - ahead - behind) / 1e-6
            z = z + (ahead - behind) / 2e-3 / curvature
        return np.sum(here - np.log(curvature) / 2)

    def quadrature(self, point):
        nodes = np.linspace(-6, 6, 161)[:, None]
        return np.sum(special.logsumexp(self.joint(point, nodes), 0) + np.log(0.075 / np.sqrt(2 * np.pi)))


@pytest.mark.parametrize("shifts_moves", [False, True], ids=["emissions", "transitions"])
def test_a_fit_is_the_peak_of_a_plain_laplace_approximation_and_near_that_of_quadrature(shifts_moves):
    case = Counts(shifts_moves)
    table = case.model.estimates(case.frame).table
    scale = np.array([1, 1, 1, 1, 4 if shifts_moves else 1])
    point, errors = column(table, "estimate") / scale, column(table, "se") / scale
    (term,) = (factors["id"] for factors in case.model.random_effects_.values())
    z = term.effects / term.sd
    assert case.model.log_likelihood_ == approx(case.laplace(point, z), abs=1e-4)
    assert_is_the_peak(lambda point: case.laplace(point, z), point, errors, step=3e-3, rtol=0.02)

    # What is left is the error of Laplace's approximation itself, as the manual gives it.
    assert case.model.log_likelihood_ == approx(case.quadrature(point), abs=0.01 * len(case.y))
    gradient, hessian = derivatives(case.quadrature, point, 1e-3)
    assert np.all(np.abs(np.linalg.solve(hessian, gradient)) < 0.15 * errors)
    is_spread = column(table, "term") == "sd(id)"
    ratios = errors / np.sqrt(np.linalg.inv(-hessian).diagonal())
    assert np.all(np.abs(ratios - 1) < np.where(is_spread, 0.15, 0.05))


def test_each_move_has_effects_of_its_own():
    rng = np.random.default_rng(3)
    effects = rng.normal(0, [1.0, 0.0], (60, 2))
    frame = panel(y=rng.normal(6.0 * walk(rng, special.expit(effects - 1), 150)))
    model = fit(frame, None, transition_covariates="random(id)")
    term = model.random_effects_["transmat"]["id"]
    assert_allclose(term.sd, [[0, effects[:, 0].std()], [0, 0]], atol=0.15)
    assert np.corrcoef(term.effects[0, 1], effects[:, 0])[0, 1] > 0.9
    intercept = model.transition_coefficients_[0, 1, 0]
    assert model.transmat_at({"id": "a007"})[0, 1] == approx(special.expit(intercept + term.effects[0, 1, 7]))
    assert model.transmat_[0, 1] == model.transmat_at({"id": "new"})[0, 1] == approx(special.expit(intercept))


def test_a_random_start_of_known_states_is_a_mixed_logit(tmp_path):
    rng = np.random.default_rng(4)
    first = rng.random((30, 12)) < special.expit(0.4 + rng.normal(0, 1.2, (30, 1)))
    frame = panel(y=rng.normal(20.0 * first), first=first.astype(int)).assign(trip=range(360))
    model = rh.HMM(2, {"y": rh.Gaussian()}, start_covariates="random(id)", random_state=0).fit(
        frame, groups="trip"
    )
    logit = rh.HMM(1, {"first": rh.Bernoulli(covariates="random(id)")}).fit(frame, groups="trip")
    ours, theirs = model.random_effects_["startprob"]["id"], logit.random_effects_["first.probability"]["id"]
    assert_allclose(ours.sd, [0, *theirs.sd], atol=2e-3)
    assert_allclose(ours.effects[1:], theirs.effects, atol=2e-3)
    model.save(tmp_path / "model.json")
    for twin in rh.load(tmp_path / "model.json"), copy.deepcopy(model).permute([1, 0]):
        assert twin.score(frame) == approx(model.score(frame))
        assert twin.aic(frame) == approx(model.aic(frame))


def test_symbols_have_effects_against_the_first():
    rng = np.random.default_rng(5)
    chances = special.softmax(rng.normal(0, [0, 1.0, 0.5], (80, 3)), 1)
    frame = panel(y=np.array([rng.choice([*"abc"], 100, p=row) for row in chances]))
    term = fit(frame, "random(id)", 1, rh.Categorical).random_effects_["y.probabilities"]["id"]
    assert_allclose(term.sd, [[0, 1.0, 0.5]], atol=0.15)


# The fit


def test_individuals_that_differ_more_than_the_states_are_not_taken_for_states():
    frame = herd(6, count=30, rows=60, spread=12.0, gap=4.0)
    model = fit(frame, "x + shared(random(id))")
    assert np.diff(model.emissions_["y"].intercept) == approx(4, abs=0.2)
    assert_allclose(model.emissions_["y"].covariance, 1, atol=0.15)


@pytest.mark.parametrize("family", [rh.Gaussian, rh.Poisson])
def test_no_level_is_left_at_a_mode_that_puts_its_rows_in_the_wrong_state(family):
    rng = np.random.default_rng(0)
    states, own = walk(rng, np.full((50, 2), 0.2), 30), rng.normal(size=(50, 1))
    y = (
        rng.normal(4 * (states + own))
        if family is rh.Gaussian
        else rng.poisson(200 * 2**states * np.exp(own))
    )
    model = fit(panel(y=y), "shared(random(id))", family=family)
    right = model.predict(panel(y=y)).reshape(states.shape) == states
    assert right.mean(axis=1).min() > 0.8


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_units_and_the_origin_of_the_data_do_not_matter(frame, unit):
    plain, scaled = fit(frame), fit(frame.assign(y=frame.y * unit, x=frame.x + 2000))
    assert scaled.log_likelihood_ + len(frame) * np.log(unit) == approx(plain.log_likelihood_, abs=1e-3)
    assert_allclose(
        scaled.random_effects_["y.mean"]["id"].sd / unit, plain.random_effects_["y.mean"]["id"].sd, rtol=2e-3
    )


def test_a_spread_that_the_data_do_not_show_is_zero_and_leaves_the_pooled_fit():
    frame = herd(7, spread=0)
    frame["y"] = np.tile(frame.y[:30], 20)
    model, pooled = fit(frame, "random(id)"), fit(frame, None)
    assert_array_equal(model.random_effects_["y.mean"]["id"].sd, 0)
    assert model.log_likelihood_ == approx(pooled.log_likelihood_, abs=1e-3)
    assert model.n_parameters_ == pooled.n_parameters_ + 2
    assert model.standard_errors(frame).on_boundary["y.mean_sd(id)"].all()


def test_values_that_were_centred_within_each_level_have_no_spread():
    frame = herd(7, spread=3)
    frame["y"] -= frame.groupby("id").y.transform("mean")
    assert_array_equal(fit(frame, "random(id)", states=1).random_effects_["y.mean"]["id"].sd, 0)


def test_a_spread_can_be_held_or_shared(frame):
    held = fit(
        frame,
        fixed={"y.mean_sd(id)": [0.3, 0.0], "transition_sd(id)": 0.5},
        transition_covariates="random(id)",
    )
    assert_array_equal(held.random_effects_["y.mean"]["id"].sd, [0.3, 0.0])
    assert_array_equal(held.random_effects_["transmat"]["id"].sd, [[0, 0.5], [0.5, 0]])
    shared, free = fit(frame, shared=["y.mean_sd(id)"]), fit(frame)
    low, high = np.sort(free.random_effects_["y.mean"]["id"].sd)
    (sd,) = {*shared.random_effects_["y.mean"]["id"].sd}
    assert low < sd < high and shared.n_parameters_ == free.n_parameters_ - 1 == held.n_parameters_ + 1


def test_a_weight_counts_individuals(frame):
    extra = frame[frame.id < "a005"]
    copied = fit(pd.concat([frame, extra.assign(id=extra.id + " again")]))
    weighted = rh.HMM(2, {"y": rh.Gaussian(covariates="x + random(id)")}, random_state=0)
    weighted.fit(frame.assign(w=1 + (frame.id < "a005")), groups="id", weights="w")
    assert weighted.log_likelihood_ == approx(copied.log_likelihood_, abs=1e-3)


def test_a_warm_start_learns_the_levels_of_its_own_data(frame):
    model = fit(frame[:300], warm_start=True).fit(frame, groups="id")
    assert len(model.random_effects_["y.mean"]["id"].levels) == 20
    assert model.log_likelihood_ == approx(fit(frame).log_likelihood_, abs=1e-3)


def test_select_compares_marginal_likelihoods(frame):
    template = rh.HMM(2, {"y": rh.Gaussian(covariates="x + shared(random(id))")}, random_state=0)
    best = rh.select(template, frame, n_components=[1, 2, 3], groups="id").best
    assert best.n_components == 2
    assert best.bic(frame) == approx(best.n_parameters_ * np.log(600) - 2 * best.log_likelihood_)


# After the fit


def as_plain(model, level):
    """The model of one level, with its effects in its intercepts."""
    family, terms = model.emissions_["y"], model.random_effects_
    shift = (
        0 if level == "new" else terms["y.mean"]["id"].effects[:, terms["y.mean"]["id"].levels.index(level)]
    )
    own = rh.Gaussian(
        covariates="x",
        mean=family.intercept + shift,
        covariance=family.covariance,
        coefficients=family.coefficients,
    )
    return rh.HMM(2, {"y": own}, startprob=model.startprob_, transmat=model.transmat_at({"id": level}))


@pytest.mark.parametrize("level", ["a003", "new"])
def test_every_method_uses_the_effects_of_the_level(model, frame, level):
    rows, plain = frame[90:120].assign(id=level), as_plain(model, level)
    for method in "score", "predict", "predict_proba", "filter", "residuals":
        assert_allclose(getattr(model, method)(rows), getattr(plain, method)(rows), atol=1e-9)
    assert_allclose(model.one_step(rows).mean, plain.one_step(rows).mean)
    assert_allclose(model.stream().update(rows), plain.filter(rows), atol=1e-9)
    future = rows[["x"]][:4]
    assert_allclose(model.forecast(rows, 4, future=future).mean, plain.forecast(rows, 4, future=future).mean)
    drawn = model.sample(4000, 0, future=pd.DataFrame({"x": np.zeros(4000), "id": level}))
    means = [drawn[0][drawn[1] == state].mean() for state in range(2)]
    assert_allclose(means, plain.emissions_["y"].mean, atol=0.1)


def test_each_forecast_keeps_the_level_of_its_sequence(frame):
    model = fit(frame, "random(id)")
    assert_allclose(model.forecast(frame, 3, each=True).mean[4], model.forecast(frame[120:150], 3).mean)


def test_effects_are_those_of_a_typical_level(model, frame):
    effects, family = model.effects(frame, "x"), model.emissions_["y"]
    assert_allclose(
        effects.means["y"].estimate, family.intercept + effects.grid[:, None] * family.coefficients.T
    )
    with pytest.raises(ValueError, match=r"random\(id\) is zero"):
        model.effects(frame, "x", at={"id": "a001"})


def test_the_summary_shows_the_spreads_and_the_marginal_likelihood(model, frame):
    text = str(model.summary(frame))
    assert f"{model.log_likelihood_:.4f}" in text and "mean [sd(id)]" in text and "sd(id) (shared)" in text
    assert "random(id)" not in text


def test_files_pickles_and_renumbering_keep_the_effects(model, frame, tmp_path):
    model.save(tmp_path / "model.json")
    twins = (
        rh.load(tmp_path / "model.json"),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model).permute([1, 0]),
    )
    for twin in twins:
        assert_allclose(twin.score_sequences(frame), model.score_sequences(frame), rtol=1e-10)
        assert twin.bic(frame) == approx(model.bic(frame))


def test_dask_scores_a_fitted_model_and_refuses_to_fit_one(model, frame):
    parts = pytest.importorskip("dask.dataframe").from_pandas(frame, 2)
    assert model.score(parts) == approx(model.score(frame))
    with pytest.raises(ValueError, match=r"random\(\).*in memory"):
        fit(parts)


def test_the_command_line_agrees(model, frame, tmp_path):
    data, saved = tmp_path / "herd.csv", tmp_path / "model.json"
    frame.to_csv(data, index=False)
    formulas = "--covariates", "x + random(id)", "--transition-covariates", "shared(random(id))"
    summary = json.loads(
        run("fit", data, "-k", 2, "--group", "id", "--columns", "y", *formulas, "--json", "-o", saved)
    )
    assert summary["log_likelihood"] == approx(model.log_likelihood_, abs=1e-3)
    assert rh.load(saved).score(frame) == approx(float(run("score", saved, data)))
    listed = pd.read_csv(io.StringIO(run("estimates", saved, data, "--random-effects")))
    expected = pd.DataFrame(model.estimates(frame).random_effects)
    assert [*listed.level] == [*expected.level]
    assert_allclose(listed.estimate, expected.estimate, atol=1e-3)
    page = run("report", saved, data)
    assert "sd(id)" in page and f"{summary['log_likelihood']:.2f}" in page and "There are no" not in page


# Refusals


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x:random(id)", "no random slopes"),
        ("random(x | id)", "no random slopes"),
        ("log(random(id))", "must be outermost"),
        ("random(id) + shared(random(id))", "both shared and not"),
        ("random(one)", 'from 2 to 1000000 levels, but "one" has 1'),
        ("random(id) + random(cell)", "the limit is 256"),
        ("random(gap)", 'row 7, column "gap".*missing'),
    ],
)
def test_a_term_that_cannot_be_fitted_is_refused_by_name(frame, formula, message):
    frame = frame.assign(one="a", cell=np.arange(600) % 151, gap=frame.id.where(frame.index != 7))
    with pytest.raises(ValueError, match=message):
        fit(frame, formula)


def test_what_cannot_take_random_terms_says_so(model, frame):
    with pytest.raises(ValueError, match=r"partial_fit cannot take random\(\)"):
        copy.deepcopy(model).partial_fit(frame)
    with pytest.raises(ValueError, match=r"GaussianHMM cannot take random\(\)"):
        rh.hmm.GaussianHMM(2, transition_covariates="random(id)").fit(frame[["id", "y"]], groups="id")
    with pytest.raises(ValueError, match="start cannot take"):
        fit(frame, start_covariates="shared(random(id))")
    uneven = frame.assign(trip=np.arange(600) // 15, w=1 + np.arange(600) // 15)
    with pytest.raises(ValueError, match="a weight is that of a whole level"):
        rh.HMM(2, {"y": rh.Gaussian(covariates="random(id)")}).fit(uneven, groups="trip", weights="w")


def test_n_init_counts_the_starts_of_both_searches(frame, tmp_path):
    frame.to_csv(tmp_path / "herd.csv", index=False)
    flags = ["-g", "id", "-c", "y", "--states", 2, "--covariates", "random(id)", "--starts", 3, "--json"]
    assert json.loads(run("fit", tmp_path / "herd.csv", *flags))["starts"] == 3
