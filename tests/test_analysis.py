"""Streams, forecasts, residuals, standard errors, summaries and plots."""

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import rapidhmm as rh
from rapidhmm import base, hmm

matplotlib.use("agg")
CHAIN = {"startprob": [0.5, 0.5], "transmat": [[0.9, 0.1], [0.2, 0.8]]}


def with_chain(model, **parameters):
    for name, value in (CHAIN | parameters).items():
        setattr(model, name + "_", np.array(value))
    return model


def levels(**options):
    return with_chain(hmm.GaussianHMM(2, **options), means=[[0.0], [3.0]], covars=[[1.0], [0.5]])


@pytest.fixture(scope="module")
def mixed():
    """A model of numbers and text, and a frame with two interleaved sequences."""
    level = rh.Gaussian(mean=[0, 3], covariance=[1, 0.5])
    word = rh.Categorical(symbols=["calm", "$<b>"], probabilities=[[0.8, 0.2], [0.3, 0.7]])
    model = rh.HMM(2, {"level": level, "word": word}, **CHAIN)
    frame = pd.DataFrame(model.sample(400, random_state=0)[0], columns=["level", "word"]).astype(
        {"level": float}
    )
    return model, frame.assign(id=np.arange(400) // 50 % 2)


@pytest.mark.parametrize(
    "form", [float, np.float32, np.array, lambda x: [x], lambda x: np.array([[x]]), lambda x: pd.Series([x])]
)
def test_a_stream_takes_one_number_in_any_form(form):
    model, values = levels(), [0.5, 2.75, np.nan, -1.0]
    stream = model.stream()
    assert_allclose(np.vstack([stream.update(form(value)) for value in values]), model.filter(values))
    assert stream.log_likelihood == pytest.approx(model.score(values))


def test_a_stream_takes_rows_of_several_columns_in_any_form(mixed):
    model, frame = mixed[0], mixed[1][:9]
    rows = [
        frame.iloc[0],
        frame.iloc[1][::-1].to_dict(),
        frame.iloc[2, :2].tolist(),
        frame.iloc[3, :2].to_numpy(),
        frame[4:7],
        pl.DataFrame(frame[7:].to_dict("list")),
    ]
    stream = model.stream()
    assert_allclose(np.vstack([stream.update(row) for row in rows]), model.filter(frame))


def test_a_stream_of_symbols_survives_an_unknown_one():
    model = with_chain(hmm.CategoricalHMM(2), emissionprob=[[0.9, 0.1], [0.2, 0.8]], symbols=["dry", "wet"])
    stream = model.stream()
    first = stream.update("wet")
    with pytest.raises(ValueError, match="snow"):
        stream.update(["dry", "snow"])
    assert_allclose(
        np.vstack([first, stream.update(None), stream.update("dry")]), model.filter(["wet", None, "dry"])
    )


def test_a_lagged_stream_answers_late_and_keeps_its_parameters():
    model = levels()
    X, stream = model.sample(30, random_state=0)[0], model.stream(lag=4)
    expected = [model.predict_proba(X[: row + 5])[row] for row in range(30)]
    model.means_[0] = 9
    answers = [stream.update(X[:3]), stream.update(X[3:]), stream.flush()]
    assert list(map(len, answers)) == [0, 26, 4]
    assert_allclose(np.vstack(answers), expected)


def test_a_subclass_with_its_own_likelihoods_streams_but_cannot_forecast():
    class Laplace(base.BaseHMM):
        def _compute_log_likelihood(self, X):
            return -abs(X - [0, 3])

    model, X = with_chain(Laplace(2)), np.array([[0.1], [2.0], [4.0]])
    assert_allclose(model.stream().update(X), model.filter(X))
    with pytest.raises(NotImplementedError, match="built-in family"):
        model.forecast(X, 2)


def test_a_forecast_is_the_mixture_of_the_states_ahead():
    model, X = levels(), [0.0, 3.1, 2.8]
    forecast = model.forecast(X, 4)
    ahead = [model.filter(X)[-1] @ np.linalg.matrix_power(model.transmat_, step) for step in range(1, 5)]
    assert_allclose(forecast.state_probabilities, ahead)
    assert_allclose(forecast.mean, ahead @ model.means_)
    quantiles = forecast.quantile([0.1, 0.9])
    assert_allclose(
        (stats.norm.cdf(quantiles, [0, 3], np.sqrt([1, 0.5])) * ahead).sum(-1).T, [[0.1, 0.9]] * 4
    )
    assert_array_equal(forecast.quantile(0.9), quantiles[1])


def test_a_forecast_reads_future_covariates_by_name():
    family = rh.Gaussian(covariates=["price"], mean=[1.0], covariance=[1.0], coefficients=[[2.0]])
    model, past = (
        rh.HMM(1, {"sales": family}, startprob=[1], transmat=[[1]]),
        {"sales": [3.0], "price": [1.0]},
    )
    assert_allclose(model.forecast(past, 2, future={"day": [7, 8], "price": [5, 6]}).mean, [[11], [13]])
    with pytest.raises(ValueError, match="price"):
        model.forecast(past, 2)
    with pytest.raises(ValueError, match='row 1, column "price": a missing value'):
        model.forecast(past, 2, future={"price": [5, np.nan]})


def test_residuals_come_in_the_order_of_the_input(mixed):
    model, frame = mixed
    residuals, own = model.residuals(frame, groups="id"), frame[frame["id"] == 1]
    predicted = np.vstack([CHAIN["startprob"], model.filter(own)[:-1] @ CHAIN["transmat"]])
    below = (predicted * stats.norm.cdf(own[["level"]], [0, 3], np.sqrt([1, 0.5]))).sum(1)
    assert residuals.shape == (400, 2)
    assert_allclose(residuals[own.index, 0], stats.norm.ppf(below))


def test_standard_errors_with_known_states_are_those_of_counting():
    X, states = levels().sample(2000, random_state=1)
    model = hmm.GaussianHMM(2).fit(X, labels=states)
    errors, visits = model.standard_errors(X, labels=states), np.bincount(states)[:, None]
    assert_allclose(errors["means"], np.sqrt(model.covars_[:, 0] / visits), rtol=1e-4)
    assert_allclose(errors["covars"], model.covars_ * np.sqrt(2 / visits[..., None]), rtol=1e-4)
    assert_allclose(errors["transmat"], np.sqrt(model.transmat_ * (1 - model.transmat_) / visits), rtol=2e-3)
    assert np.isnan(errors["startprob"]).all() and errors.on_boundary["startprob"].all()
    assert not errors.on_boundary["transmat"].any()


@pytest.mark.parametrize(
    "model",
    [
        hmm.GaussianHMM(2, "tied", start="stationary"),
        hmm.GaussianHMM(2, "spherical", transition_mask=[[1, 1], [0, 1]]),
        hmm.GMMHMM(2, 2, covariance_type="full", n_init=1),
        hmm.PoissonHMM(2),
        hmm.MultinomialHMM(2),
    ],
    ids=repr,
)
def test_standard_errors_have_the_shapes_of_the_parameters(model):
    X = np.random.default_rng(0).poisson(np.repeat([[3, 20, 9], [25, 4, 9]], 150, axis=0))
    errors = model.set_params(random_state=0).fit(X).standard_errors(X)
    assert len(errors) >= 3
    assert {name: values.shape for name, values in errors.items()} == {
        name: getattr(model, name + "_").shape for name in errors
    }


def test_standard_errors_follow_the_model_s_names_and_form(mixed):
    model, frame = mixed
    held = rh.HMM(2, model.emissions, **CHAIN, fixed=["level.mean"])
    held.transmat_ = sparse.csr_array(CHAIN["transmat"])
    errors = held.standard_errors(frame)
    assert list(errors) == ["startprob", "transmat", "level.mean", "level.covariance", "word.probabilities"]
    assert errors["level.mean"].tolist() == [0, 0] and sparse.issparse(errors["transmat"])


def test_a_summary_is_text_and_escaped_html(mixed):
    model, frame = mixed
    text, html = str(model.summary()), model.summary(frame)._repr_html_()
    assert all(word in text for word in ["level: gaussian", "$<b>", "dwell", "0.6667"]) and "±" not in text
    assert "±" in html and "$&lt;b&gt;" in html and f"{model.score(frame):.4f}" in html


def test_a_plot_has_a_panel_for_each_column(mixed):
    model, frame = mixed
    figure = model.plot(frame, groups="id")
    figure.canvas.draw()
    assert [panel.get_ylabel() for panel in figure.axes] == ["level", "word", "probability"]
    assert_array_equal(figure.axes[0].lines[0].get_ydata(), frame.sort_values("id", kind="stable")["level"])
    pyplot.close(figure)


def test_a_plot_of_a_long_series_is_binned_but_keeps_its_extremes():
    model = levels()
    series = pd.Series(
        model.sample(50_000, random_state=0)[0][:, 0],
        pd.date_range("2020", periods=50_000, freq="h", name="hour"),
    )
    series.iloc[12_345] = 40
    figure = model.plot(series)
    outline = figure.axes[0].collections[0].get_paths()[0].vertices
    assert len(outline) < 5000 and outline[:, 1].max() == 40 and figure.axes[-1].get_xlabel() == "hour"
    pyplot.close(figure)
