"""Random fits that mix every option, and random models with extreme parameters, through every method.

A call must answer soundly, or refuse for one of the few reasons that are listed here. To run many more cases:

    RAPIDHMM_CASES=20000 pytest tests/test_hostile.py -k random_fit -s
"""

import collections
import functools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rapidhmm as rh
from dice import DATA, FAMILIES, Dice
from random_fits import draw_fit
from rapidhmm import inference, textbook

FIRST = int(os.environ.get("RAPIDHMM_FIRST_CASE", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("RAPIDHMM_CASES", "150")))

#: The reasons for which a fit with valid options may be refused.
FIT_REFUSALS = {
    "impossible data": "is impossible under the model",
    "no informative row": r"only missing values|nothing to fit with \d lag|with \d lag\(s\) needs a sequence",
    "states that keep their numbers": "order_by",
}
#: Extreme data may also lie beyond what any call takes.
TOO_LARGE = "is not .*(1e150|2\\^53)"
#: The reasons for which a method may refuse data that the model can produce.
METHOD_REFUSALS = {
    "forecast": "without bound|needs the last \\d row",
    "sample": "without bound",
    "stationary": "change with time",
}


def draw(seed):
    """A model with parameters, the same without them, and data and lengths for both."""
    dice = Dice(seed)
    k, rows, kind = dice.pick([1, 2, 2, 3, 5]), dice.pick([1, 2, 4, 30, 30, 70]), dice.pick(DATA)
    X = {"z": dice.observations("Gaussian", dice.pick(["plain", "plain", "constant", "huge"]), rows, 1)[:, 0]}
    given, blank = {}, {}
    for letter in dice.pick(["a", "a", "a", "ab"]):
        name = dice.pick(FAMILIES)
        width = 1 if name == "Categorical" else dice.pick([1, 2, 3])
        columns = tuple(f"{letter}{column}" for column in range(width))
        options, values = dice.family(name, k, width)
        given[columns], blank[columns] = getattr(rh, name)(**options, **values), getattr(rh, name)(**options)
        X |= dict(zip(columns, dice.observations(name, kind, rows, width).T, strict=True))
    mask = dice.pick([None, None, np.tri(k, dtype=bool).T, np.eye(k, dtype=bool)])
    covariates = dice.pick([None, None, None, ["z"]])
    start = dice.pick(["free", "free", "free" if covariates else "stationary"])
    chain = {"start": start, "transition_covariates": covariates}
    chain |= {"transition_mask": mask, "random_state": seed, "n_jobs": 1}
    built = rh.HMM(k, given, **chain, n_iter=dice.pick([1, 20]))
    if start == "free":
        built.startprob_ = dice.simplex(k)
    if covariates:
        built.transition_coefficients_ = dice.real(k, k, 2) * (1 - np.eye(k))[..., None]
    else:
        built.transmat_ = dice.simplex(k, k, allowed=True if mask is None else mask)
    fresh = rh.HMM(k, blank, **chain, **dice.pick([{}, {"n_init": 2, "n_iter": 30}, {"n_init": 1}]))
    return built, fresh, X, dice.pick([None, None, [1] * rows, [1, rows - 1][:rows]])


def assert_distributions(probabilities):
    assert (probabilities >= 0).all()
    assert np.allclose(probabilities.sum(1), 1)


def assert_numbers(*arrays):
    assert not any(np.isnan(array).any() for array in arrays)


def questions(model, X, lengths, keywords):
    """A call of each method, with what its answer must satisfy."""
    needs_future = model.transition_covariates or any(f.covariates for f in model.emissions_.values())
    future = {"z": np.resize(X["z"], 3)} if needs_future else None
    first_rows = {"z": np.resize(X["z"], 3)} if model.start_covariates else future

    def score():
        assert model.score(X, lengths) < np.inf
        assert_numbers(model.score_sequences(X, lengths))

    def decode():
        for algorithm in ("viterbi", "map"):
            log_probability, path = model.decode(X, lengths, algorithm=algorithm)
            assert log_probability < np.inf
            assert set(path) <= set(range(model.n_components))

    def forecast():
        ahead = model.forecast(X, 3, lengths, future=future)
        assert_distributions(ahead.state_probabilities)
        assert_numbers(ahead.quantile([0.01, 0.5]), *ahead.probabilities.values())
        assert np.isnan(ahead.mean).any(0).sum() <= len(ahead.probabilities)

    def stream():
        live = model.stream(lag=2)
        assert_distributions(np.vstack([live.update(X), live.flush()]))

    def residuals():
        found = model.residuals(X, lengths)
        if not any(getattr(family, "lags", 0) for family in model.emissions_.values()):
            observed = np.column_stack([X[name] for columns in model.emissions_ for name in columns])
            assert_numbers(found[~np.isnan(observed).any(1)])

    return {
        "score": score,
        "decode": decode,
        "forecast": forecast,
        "stream": stream,
        "residuals": residuals,
        "predict_proba": lambda: assert_distributions(model.predict_proba(X, lengths)),
        "filter": lambda: assert_distributions(model.filter(X, lengths)),
        "bic": lambda: assert_numbers(model.bic(X, lengths)),
        "sample": lambda: assert_numbers(model.sample(3, future=first_rows)[0]),
        "sample_paths": lambda: model.sample_paths(X, lengths, n=2),
        "stationary": lambda: assert_distributions(model.get_stationary_distribution()[None]),
        "summary": lambda: str(model.summary()),
        "standard_errors": lambda: model.standard_errors(X, lengths, **keywords),
    }


def ask_everything(model, X, lengths, keywords):
    """Every method must answer, unless the data are impossible or it has a reason of its own."""
    # A stream takes all the rows as one sequence.
    is_possible = {False: model.score(X, lengths, **keywords) > -np.inf and model.score(X, lengths) > -np.inf}
    is_possible[True] = model.score(X) > -np.inf
    for name, question in questions(model, X, lengths, keywords).items():
        try:
            question()
        except ValueError as error:
            is_excused = "impossible" in str(error) and not is_possible[name == "stream"]
            if not is_excused and not re.search(METHOD_REFUSALS.get(name, "$^"), str(error)):
                raise


def refusal(call):
    """The reason for which a fit was refused, or None if it was made."""
    try:
        call()
    except ValueError as error:
        for reason, pattern in FIT_REFUSALS.items():
            if re.search(pattern, str(error)):
                return reason
        raise
    return None


def assert_sound(fitted, X, lengths, keywords):
    """The model scores its data, and comes back whole from a file, which checks each parameter's domain."""
    score = fitted.score(X, lengths, **keywords)
    assert np.isfinite([score, fitted.log_likelihood_]).all()
    with tempfile.TemporaryDirectory() as folder:
        fitted.save(path := Path(folder) / "model.json")
        assert rh.load(path).score(X, lengths, **keywords) == pytest.approx(score)
    return score


def values_of(model, name):
    columns, _, parameter = name.rpartition(".")
    return (
        getattr(model.emissions_[tuple(columns.split(","))], parameter)
        if columns
        else getattr(model, name + "_")
    )


@functools.cache
def outcome_of_random_fit(seed):
    """Checks one fit, and returns "model" or the reason for its refusal."""
    fit = draw_fit(seed)
    model, data = fit.model, (fit.X, fit.lengths)
    if reason := refusal(lambda: model.fit(*data, **fit.keywords)):
        return reason
    assert assert_sound(model, *data, fit.keywords) == pytest.approx(
        model.log_likelihood_, rel=1e-6, abs=1e-6
    )
    for name, held in fit.held.items():
        assert_allclose(
            values_of(model, name)[~np.isnan(held)], held[~np.isnan(held)], rtol=1e-12, err_msg=name
        )
    for name in model.shared or []:
        values = values_of(model, name)
        is_tied = name.endswith("covariance") and values.ndim == 2 and "tied" in repr(model.emissions)
        assert is_tied or (values == values[0]).all(), name
    for allowed in model.transition_mask, model.transmat:
        assert allowed is None or not model.transmat_[allowed == 0].any()
    if (labels := fit.keywords.get("labels")) is not None and "weights" not in fit.keywords:
        assert (model.predict(*data, labels=labels) == labels)[labels >= 0].all()
    ask_everything(model, *data, fit.keywords)
    if model.warm_start:
        assert_sound(model.fit(*data, **fit.keywords), *data, fit.keywords)
        assert_sound(model.partial_fit(*data, **fit.keywords), *data, fit.keywords)
    return "model"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_fit_gives_a_valid_model_or_a_clear_refusal(seed):
    assert outcome_of_random_fit(seed) in ("model", *FIT_REFUSALS)


@pytest.mark.parametrize("seed", [442, 5874])
def test_a_start_whose_likelihood_falls_under_a_sparse_prior_is_kept(seed):
    assert outcome_of_random_fit(seed) == "model"


def test_a_shared_mean_stays_at_its_maximum_in_a_second_fit():
    fit = draw_fit(8123)
    first = fit.model.fit(fit.X, fit.lengths, **fit.keywords).log_likelihood_
    assert fit.model.fit(fit.X, fit.lengths, **fit.keywords).log_likelihood_ == pytest.approx(first, abs=1e-4)


def test_nine_random_fits_in_ten_give_a_model():
    outcomes = collections.Counter(map(outcome_of_random_fit, SEEDS))
    print(dict(outcomes))
    assert outcomes["model"] >= 0.9 * len(SEEDS)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_method_answers_for_extreme_parameters_and_data(seed):
    built, fresh, X, lengths = draw(seed)
    try:
        built.score(X, lengths)
    except ValueError as error:
        assert re.search(TOO_LARGE, str(error))
        return
    ask_everything(built, X, lengths, {})
    if not refusal(lambda: built.fit(X, lengths)):
        assert_sound(built, X, lengths, {})
    if not refusal(lambda: fresh.fit(X, lengths)):
        assert_sound(fresh, X, lengths, {})
        ask_everything(fresh, X, lengths, {})
        assert_sound(fresh.partial_fit(X, lengths), X, lengths, {})


@pytest.mark.parametrize("seed", SEEDS)
def test_posteriors_are_distributions_whatever_the_size_of_the_likelihoods(seed):
    dice = Dice(seed)
    k, rows = dice.pick([2, 3, 9, 17]), dice.pick([2, 9, 100])
    allowed = (dice.rng.random((k, k)) < dice.pick([0.3, 1])) | np.eye(k, dtype=bool)
    trellis = dice.simplex(k), dice.simplex(k, k, allowed=allowed), dice.real(rows, k).clip(None, 1e150)
    assert_distributions(inference.filter(*trellis))
    assert_distributions(inference.forward_backward(*trellis).posteriors)
    assert_distributions(textbook.expectations(*trellis, log=True).gamma)


def test_states_that_tie_far_behind_share_the_probability_when_they_return():
    trellis = [0.25] * 4, np.eye(4), np.array([[0, -1e30, -1e30, -1e30], [-3e30, 0, 0, 0]])
    shares = [0, 1 / 3, 1 / 3, 1 / 3]
    assert_allclose(inference.filter(*trellis), [[1, 0, 0, 0], shares])
    assert_allclose(inference.forward_backward(*trellis).posteriors, [shares] * 2)
    assert_allclose(inference.forward_backward(*trellis).transition_counts, np.diag(shares))
    assert_allclose(textbook.expectations(*trellis, log=True).gamma, [shares] * 2)


def test_a_stream_shares_a_faint_state_among_its_origins():
    chain = {"startprob": [0.5, 0.25, 0.25, 0], "transmat": np.eye(4)[[0, 3, 3, 3]]}
    model = rh.HMM(4, rh.Gaussian(mean=[0, 1e15, 1e15, 9e15], covariance=1), **chain)
    assert_allclose(model.stream(lag=1).update([[0], [9e15]]), [[0, 0.5, 0.5, 0]])


def test_an_explosive_forecast_is_refused():
    swings = rh.Gaussian(lags=1, mean=[0, 0], covariance=1, coefficients=[[1e100], [-1e100]])
    model = rh.HMM(2, swings, startprob=[0.5, 0.5], transmat=[[0.5, 0.5]] * 2)
    assert model.forecast([1.0], 3).mean.tolist() == [[0]] * 3
    with pytest.raises(ValueError, match="without bound by step 4"):
        model.forecast([1.0], 4).quantile(0.5)
    model.transmat_ = np.eye(2)
    with pytest.raises(ValueError, match="without bound by step 4"):
        model.forecast([1.0], 4)


@pytest.mark.parametrize("family", [rh.Gamma(), rh.LogNormal(), rh.Poisson(), rh.Gaussian(covariates=[1])])
def test_a_value_that_is_too_large_is_told_the_limit(family):
    with pytest.raises(ValueError, match=r"1e200 is not .*(1e150|2\^53)"):
        rh.HMM(2, family).fit([[1, 2], [3, 1e200]])


def test_a_table_past_the_limit_on_columns_is_refused():
    with pytest.raises(ValueError, match="100000 columns, not 100001"):
        rh.HMM(2, rh.Gaussian()).fit(np.zeros((2, 100_001)))


def test_counts_too_large_for_integers_are_sampled_as_floats():
    model = rh.HMM(1, rh.Poisson(rate=1e30), startprob=[1], transmat=[[1]])
    assert_allclose(model.sample(3)[0], 1e30)


def test_a_mixture_of_too_many_components_is_refused_before_its_memory_is_taken():
    with pytest.raises(ValueError, match="1 to 10000 components in each state, not 10000000"):
        rh.HMM(2, rh.GaussianMixture(10**7)).fit(np.arange(300.0))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce a limit on address space")
def test_a_fit_that_needs_more_memory_than_there_is_raises_memory_error():
    program = """if True:
        import resource, rapidhmm as rh
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
        try:
            rh.hmm.CategoricalHMM(2, n_jobs=1).fit([[0], [1], [5_000_000]] * 9)
        except MemoryError as error:
            print(error)
    """
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True
    )
    assert "out of memory" in done.stdout and "5000001" in done.stdout


@pytest.mark.parametrize(
    ("chain", "cause"),
    [
        ({"transitions": rh.Rates([[0, 1e300], [1, 0]])}, "1e300 .* from 0 to 1e150"),
        ({"transitions": rh.Rates(), "fixed": {"rates": [[0, 1e300], [None, 0]]}}, "1e150"),
        ({"durations": rh.Poisson(rate=[9, 1e300])}, "at most 1e15, but holds 1e300"),
        ({"durations": rh.NegativeBinomial(mean=[9, 9], shape=[1e-300, 1])}, "at least 1e-100"),
    ],
)
def test_a_rate_or_a_stay_past_its_limit_is_refused(chain, cause):
    with pytest.raises(ValueError, match=cause):
        rh.HMM(2, **chain).fit({"y": np.arange(20.0) % 3, "time": np.arange(20)}, time="time")


def test_select_refuses_too_many_clusters_before_it_fits_any(monkeypatch):
    tried, fit = [], rh.Mixture.fit
    monkeypatch.setattr(rh.Mixture, "fit", lambda own, *args: tried.append(own.n_clusters) or fit(own, *args))
    with pytest.raises(ValueError, match="7 clusters"):
        rh.select(rh.Mixture(rh.HMM(1)), np.arange(60.0)[:, None] % 7, [10] * 6, n_clusters=range(1, 8))
    assert tried == [7]
