"""Formulas, and the regressions that Python and the command make of them."""

import io
import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import stats
from scipy.interpolate import CubicSpline
from scipy.special import expit, softmax

import rapidhmm as rh

ROWS = 600


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    z, x = np.arange(ROWS) // 25 % 2, rng.normal(size=ROWS)
    site, depth = rng.choice(["B", "C", "A"], ROWS), rng.uniform(2, 9, ROWS)
    columns = {"id": np.repeat(list("pqrstu"), 100), "x": x, "site": site, "depth": depth}
    columns |= {"sex": rng.choice(["f", "m"], ROWS), "wind speed": rng.normal(size=ROWS)}
    counts = rng.poisson(depth * np.exp(1.5 * z + 0.3 * x + 0.4 * (site == "B")))
    return pd.DataFrame(columns | {"y": rng.normal(6 * z + x + np.sin(depth)), "n": counts})


def fit(frame, family, states=1, column="y", **options):
    return rh.HMM(states, {column: family}, random_state=0, **options).fit(frame, groups="id")


def least_squares(y, columns):
    """The log-likelihood of a linear regression, and its rank."""
    design = np.column_stack([np.ones(len(y)), *columns]).astype(float)
    beta, _, rank, _ = np.linalg.lstsq(design, y, rcond=None)
    return stats.norm.logpdf(y, design @ beta, (y - design @ beta).std()).sum(), rank


def counting(**options):
    family = rh.Poisson(covariates="lag(x, 2) + shared(site) + spline(depth, df=2) + offset(log(depth))")
    chain = {"transition_covariates": "lag(x) + shared(sex)", "start_covariates": "x"}
    return rh.HMM(2, {"n": family}, random_state=0, n_init=2, **chain | options)


@pytest.fixture(scope="module")
def model(frame):
    return counting().fit(frame, groups="id")


@pytest.mark.parametrize(
    "formula, terms",
    [
        ("site:x", ["site[A]:x", "site[B]:x", "site[C]:x"]),
        ("x:site + x", ["x", "x:site[B]", "x:site[C]"]),
        ("sex + sex:site", ["sex[m]", *(f"sex[{a}]:site[{b}]" for b in "BC" for a in "fm")]),
        (
            "~ cyclic(depth, 7) + `wind speed`",
            ["cyclic(depth, 7)[sin1]", "cyclic(depth, 7)[cos1]", "wind speed"],
        ),
        ("lag(sex)", ["lag(sex, 1)[m]"]),
        ("wind speed", ["wind speed"]),
        (["site", "x"], ["site[B]", "site[C]", "x"]),
    ],
)
def test_terms_have_the_names_and_the_coding_of_r(frame, formula, terms):
    assert fit(frame, rh.Gaussian(covariates=formula)).emissions_["y"].terms == terms


def test_random_formulas_span_what_their_terms_do_with_full_rank(frame):
    dice = random.Random(0)
    blocks = {name: pd.get_dummies(frame[name]).to_numpy(float) for name in ("site", "sex")}
    blocks |= {"x": frame[["x"]].to_numpy(), "log(depth)": np.log(frame[["depth"]].to_numpy())}

    def draw(depth):
        if depth == 0 or dice.random() < 0.2:
            name = dice.choice([*blocks])
            return name, {frozenset([name])}
        (left, ours), (right, theirs), sign = draw(depth - 1), draw(depth - 1), dice.choice("+:*")
        products = {a | b for a in ours for b in theirs}
        terms = {"+": ours | theirs, ":": products, "*": ours | theirs | products}[sign]
        return f"({left}{dice.choice(['', ' '])}{sign} {right})", terms

    for _ in range(40):
        (formula, terms), columns = draw(3), []
        for term in terms:
            block = np.ones((ROWS, 1))
            for name in term:
                block = (block[:, :, None] * blocks[name][:, None]).reshape(ROWS, -1)
            columns.append(block)
        best, rank = least_squares(frame["y"], columns)
        fitted = fit(frame, rh.Gaussian(covariates=formula))
        assert (fitted.log_likelihood_, fitted.n_parameters_) == (approx(best, abs=1e-3), rank + 1), formula


def test_any_text_is_read_or_refused():
    dice, outcomes = random.Random(1), set()
    pieces = [
        *"+:*(),`=~-é ",
        "x",
        "x",
        "x",
        "2",
        "1e999",
        "df",
        "lag(",
        "log(",
        "shared(",
        "offset(",
        "cyclic(",
    ]
    for text in ["(" * 10_000, *("".join(dice.choices(pieces, k=dice.randint(1, 7))) for _ in range(5000))]:
        try:
            outcomes.add(len(rh._native.formula_sources(text, ["x"])) > 0)
        except ValueError as error:
            assert str(error).startswith("in the formula")
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_a_spline_is_scipys_natural_one_through_its_coefficients(frame):
    fitted = fit(frame, rh.Gaussian(covariates="spline(depth, df=4)"))
    family, knots = fitted.emissions_["y"], np.quantile(frame["depth"], np.linspace(0, 1, 5))
    curve = CubicSpline(knots, family.intercept[0] + np.r_[0, family.coefficients[0]], bc_type="natural")
    assert_allclose(fitted.one_step(frame).mean[:, 0], curve(frame["depth"]), atol=1e-9)
    beyond = fitted.one_step({"depth": [knots[0] - 2, knots[-1] + 3], "y": [0.0, 0.0]}).mean[:, 0]
    assert_allclose(beyond, curve(knots[[0, -1]]) + curve(knots[[0, -1]], 1) * [-2, 3], atol=1e-9)


def test_a_lag_follows_time_and_a_row_without_it_is_missing(frame):
    timed = frame.assign(time=np.arange(ROWS), x=frame["x"].mask(frame.index == 40))
    earlier = timed.groupby("id")["x"].shift(3).dropna()
    fitted = rh.HMM(1, {"y": rh.Gaussian(covariates="lag(x, 3)")})
    fitted.fit(timed.sample(frac=1, random_state=0), groups="id", time="time", order="time")
    assert fitted.log_likelihood_ == approx(least_squares(frame["y"][earlier.index], [earlier])[0])


@pytest.mark.parametrize(
    "formula, cause",
    [
        ("random(a + b)", r"random\(\) takes the name of one column"),
        ("__import__(x)", 'no function "__import__"'),
        ("x - 1", "no arithmetic"),
        ("x + shared(x)", "both shared and not"),
        ("offset(site)", r'column "site": ".*" is not a number'),
        ("log(x)", r'row 1, column "x": log\(\) needs'),
        ("spline(n, df=99)", "lower df"),
    ],
)
def test_a_bad_formula_is_refused_by_its_cause(frame, formula, cause):
    with pytest.raises(ValueError, match=cause):
        fit(frame, rh.Gaussian(covariates=formula))


def test_errors_name_the_users_own_row_and_column(frame, model):
    with pytest.raises(ValueError, match='row 7, column "site": "D" is not one of the levels'):
        model.score(frame.assign(site=frame["site"].mask(frame.index == 7, "D")))
    with pytest.raises(ValueError, match='row 9, column "depth": the value is missing'):
        model.score(frame.assign(depth=frame["depth"].mask(frame.index == 9)))
    with pytest.raises(ValueError, match=r'row 1, column "x": .*lag\(x, 2\)'):
        fit(frame, rh.Gaussian(), 2, transition_covariates="lag(x, 2)")


def test_sources_are_not_modelled_by_default(frame):
    fitted = rh.HMM(2, transition_covariates="site * log(depth)", n_init=1).fit(frame[["site", "depth", "y"]])
    assert [*fitted.emissions_] == ["y"]


def test_a_regression_can_be_given_by_hand(frame, tmp_path):
    formula = "x + shared(`wind speed`) + offset(log(depth))"
    rate = 2 * frame["depth"] * np.exp(0.3 * frame["x"] - 0.1 * frame["wind speed"])
    for level in {"rate": 2.0}, {"intercept": np.log(2)}:
        family = rh.Poisson(covariates=formula, coefficients=[0.3], shared_coefficients=[-0.1], **level)
        rh.HMM(1, {"n": family}, startprob=[1], transmat=[[1]]).save(tmp_path / "model.json")
        assert rh.load(tmp_path / "model.json").score(frame) == approx(
            stats.poisson.logpmf(frame["n"], rate).sum()
        )


def test_a_dict_of_covariates_gives_dicts_of_coefficients(frame):
    fitted = fit(frame, rh.Gaussian(covariates={"mean": "x", "covariance": "sex"}))
    own, is_male = fitted.emissions_["y"], frame["sex"] == "m"
    assert own.terms == {"mean": ["x"], "covariance": ["sex[m]"]}
    mean = own.intercept["mean"][0] + own.coefficients["mean"][0, 0] * frame["x"]
    variance = own.covariance[0] * np.exp(own.coefficients["covariance"][0, 0] * is_male)
    assert fitted.score(frame) == approx(stats.norm.logpdf(frame["y"], mean, variance**0.5).sum())


def test_the_chain_is_given_at_values_of_its_sources(model):
    assert model.transition_terms_ == ["intercept", "lag(x, 1)"]
    logits = model.transition_coefficients_[0, 1] @ [[1, 1], [0.5, 2]]
    expected = expit(logits + model.transition_shared_coefficients_ * [0, 1])
    assert_allclose(model.transmat_at(pd.DataFrame({"x": [0.5, 2], "sex": ["f", "m"]}))[:, 0, 1], expected)
    assert model.transmat_at({"x": 2, "sex": "m"})[0, 1] == approx(expected[1])
    assert_allclose(model.startprob_at({"x": 2}), softmax(model.start_coefficients_ @ [1, 2]))


def test_a_model_survives_copies_files_and_renumbering(frame, model, tmp_path):
    model.save(tmp_path / "model.json")
    part, loaded = frame[(frame["site"] != "A") & (frame["depth"] > 4)], rh.load(tmp_path / "model.json")
    for twin in loaded, pickle.loads(pickle.dumps(model)).permute([1, 0]):
        assert (twin.score(part), twin.n_parameters_) == (approx(model.score(part)), model.n_parameters_)
    assert loaded.emissions["n"].covariates == model.emissions["n"].covariates
    assert loaded.emissions_["n"].shared_terms == ["site[B]", "site[C]"]
    # Both keep the levels of the first fit, though these rows lack one.
    assert loaded.partial_fit(part).emissions_["n"].shared_terms == ["site[B]", "site[C]"]
    assert loaded.set_params(warm_start=True).fit(part, groups="id").score(frame) > -np.inf
    assert loaded.set_params(warm_start=False).fit(part, groups="id").emissions_["n"].shared_terms == [
        "site[C]"
    ]


def test_a_regressed_parameter_can_be_held_shared_and_sorted_by(frame):
    family = rh.Poisson(covariates="x + offset(log(depth))")
    held = fit(frame, family, 2, "n", fixed={"n.rate": [None, 5.0]}, shared=["n.coefficients"]).emissions_[
        "n"
    ]
    assert (held.rate[1], held.intercept[1]) == approx((5, np.log(5)))
    assert held.coefficients[0] == held.coefficients[1] == approx(0.3, abs=0.05)
    slopes = fit(frame, family, 2, "n", order_by="n.coefficients").emissions_["n"].coefficients
    assert slopes[0] < slopes[1]
    chosen = rh.select(rh.HMM(1, {"n": family}, order_by="n.rate"), frame, n_components=[1, 2], groups="id")
    assert_allclose(chosen.best.emissions_["n"].rate, [1.15, 5.2], rtol=0.15)


def test_a_stream_carries_its_lags(frame, model):
    rows, stream = frame[:30], model.stream()
    answers = [stream.update(rows[first:end]) for first, end in [(0, 1), (1, 2), (2, 9)]]
    with pytest.raises(ValueError, match="count"):
        stream.update(rows[9:12].assign(n=-1))
    answers += [stream.update(row) for row in rows[9:].to_dict("records")]
    assert_allclose(np.vstack(answers), model.filter(rows), atol=1e-10)


def test_the_lags_of_a_forecast_reach_into_each_sequence(frame, model):
    future = frame[:3].drop(columns=["n", "id"])
    found = model.forecast(frame, 3, future=future, each=True).mean
    for sequence, (name, rows) in enumerate(frame.groupby("id")):
        continued = pd.concat([rows, future.assign(n=np.nan, id=name)], ignore_index=True)
        assert_allclose(found[sequence], model.one_step(continued).mean[-3:], rtol=1e-8)
    assert model.sample(ROWS, 0, future=frame)[0].mean() == approx(frame["n"].mean(), rel=0.4)


def test_a_lag_of_a_modelled_column_goes_only_as_far_as_it_is_known(frame):
    fitted = fit(frame, rh.Gaussian(covariates="lag(y)"))
    own = fitted.emissions_["y"]
    assert fitted.forecast(frame).mean[0] == approx(own.mean + own.coefficients[0] * frame["y"].iloc[-1])
    for call in lambda: fitted.forecast(frame, 2), lambda: fitted.sample(5):
        with pytest.raises(ValueError, match="lags="):
            call()


@pytest.mark.parametrize("known, new", [(["a", "b", "b"], "c"), ([0, 1, 1], 7)])
def test_a_saved_model_takes_an_unknown_symbol_as_missing(known, new, tmp_path):
    rh.HMM(1, rh.Categorical(unknown="missing")).fit(np.array(known)).save(tmp_path / "model.json")
    assert rh.load(tmp_path / "model.json").score(np.array([known[0], new])) == approx(np.log(1 / 3))


def test_dask_learns_levels_and_knots_from_all_partitions(frame):
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    rows = frame.assign(site=frame["site"].mask(frame.index > 560, "D"))
    local = counting(n_iter=5, start_covariates=None).fit(rows, groups="id")
    with dask.config.set(scheduler="synchronous"):
        parts = dd.from_pandas(rows, npartitions=4)
        remote = counting(n_iter=5, start_covariates=None).fit(parts, groups="id")
        assert remote._schema == local._schema
        assert remote.log_likelihood_ == approx(remote.score(rows))
        assert_array_equal(local.predict(parts).compute(), local.predict(rows))


def test_dask_fits_the_start_and_a_binomial_as_a_frame_does():
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(300), 4)
    age, dose, trials = rng.uniform(20, 80, 300), rng.normal(size=1200), rng.integers(5, 30, 1200)
    states = (rng.random(300) < expit((age - 50) / 10))[ids]
    hits = rng.binomial(trials, expit(np.where(states, 1, -1) + dose / 2))
    rows = pd.DataFrame({"id": ids, "age": age[ids], "dose": dose, "n": trials, "y": hits})

    def fit(data):
        family = rh.Binomial(trials="n", covariates="shared(dose)")
        return rh.HMM(2, {"y": family}, start_covariates="age", random_state=0).fit(data, groups="id")

    local = fit(rows)
    assert local.start_coefficients_[:, 1] == approx([0, 0.1], abs=0.03)
    with dask.config.set(scheduler="synchronous"):
        assert fit(dd.from_pandas(rows, npartitions=3)).log_likelihood_ == approx(
            local.log_likelihood_, abs=0.01
        )


def run(*arguments, **options):
    command = [sys.executable, "-m", "rapidhmm", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_command_reads_a_saved_formula_as_python_does(frame, model, tmp_path):
    saved, data, future = (tmp_path / name for name in ("model.json", "data.csv", "future.csv"))
    model.save(saved)
    frame.to_csv(data, index=False)
    frame[:3].to_csv(future, index=False)

    def table(*arguments, **options):
        return pd.read_csv(io.StringIO(run(*arguments, **options)))

    assert_array_equal(table("decode", saved, data)["state"], model.predict(frame))
    assert_allclose(
        table("filter", saved, "-", input=data.read_text())["p_1"], model.filter(frame)[:, 1], atol=1e-5
    )
    expected = model.forecast(frame, 3, future=frame[:3], each=True).mean.ravel()
    assert_allclose(table("forecast", saved, data, "--future", future)["n_mean"], expected, rtol=1e-5)
    assert_array_equal(table("sample", saved, "--future", data)["site"], frame["site"])


@pytest.mark.parametrize(
    "flags, family",
    [
        (["--covariates", "wind speed,site"], rh.Gaussian(covariates=["wind speed", "site"])),
        (["--covariates", "x,cyclic(depth, 6)"], rh.Gaussian(covariates="x + cyclic(depth, 6)")),
        (["--covariates", "n.covariance ~ sex"], rh.Gaussian(covariates={"covariance": ["sex"]})),
        (
            ["--family", "binomial", "--trials", 200, "--covariates", "x * sex", "--penalty", 50],
            rh.Binomial(200, covariates="x * sex", penalty=50),
        ),
    ],
)
def test_the_command_fits_what_python_does(frame, flags, family, tmp_path):
    frame.to_csv(tmp_path / "data.csv", index=False)
    run(
        "fit",
        tmp_path / "data.csv",
        "-k",
        1,
        "-c",
        "n",
        "--group",
        "id",
        "-o",
        tmp_path / "model.json",
        *flags,
    )
    loaded = rh.load(tmp_path / "model.json")
    assert loaded.score(frame) == approx(fit(frame, family, column="n").log_likelihood_, abs=1e-3)
    assert loaded.emissions["n"].covariates == family.covariates
