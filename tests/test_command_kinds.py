"""The command on chains in continuous time and on mixtures, against Python."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import rapidhmm as rh
from test_command import refusal, run

ONWARD = [[0, 1, 1], [0, 0, 1], [0, 0, 0]]
RATES = ["--group", "id", "--time", "years", "--transitions", "rates"]


@pytest.fixture(autouse=True)
def visits(tmp_path, monkeypatch):
    """Patients who are seen four times, and whose grade only rises. They are also in `visits.csv`."""
    monkeypatch.chdir(tmp_path)
    rng, dose = np.random.default_rng(0), np.arange(60)[:, None] % 2
    years = rng.uniform(0.5, 1.5, (60, 4)).cumsum(1).round(3)
    entries = rng.exponential(3 - dose, (60, 2)).cumsum(1)
    grade = 1 + (years[:, :, None] > entries[:, None]).sum(2)
    columns = {"id": np.arange(60)[:, None], "years": years, "dose": dose, "grade": grade}
    frame = pd.DataFrame({name: np.broadcast_to(own, years.shape).ravel() for name, own in columns.items()})
    frame.to_csv("visits.csv", index=False)
    (tmp_path / "onward.json").write_text(json.dumps({"transitions": {"moves": [[1, 2], [2], []]}}))
    return frame


def fitted(*flags):
    flags = ["--columns", "grade", "--family", "observed", "--template", "onward.json", *flags]
    run("fit", "visits.csv", *RATES, *flags, "-o", "model.json")
    return rh.load("model.json")


def table(*arguments):
    return pd.read_csv(io.StringIO(run(*arguments)))


def test_observed_states_and_moves_that_leave_out_staying_give_pythons_fit(visits):
    chain = {"transitions": rh.Rates(), "transition_mask": np.array(ONWARD, bool)}
    model = rh.HMM(3, {"grade": rh.Observed(symbols=[1, 2, 3])}, random_state=0, **chain)
    model.fit(visits, groups="id", time="years")
    assert fitted().score(visits) == approx(model.log_likelihood_, abs=1e-3)


@pytest.mark.parametrize("covariates", [[], ["--transition-covariates", "dose"]])
def test_a_forecast_counts_elapsed_times_from_each_last_row(visits, covariates):
    model = fitted(*covariates)
    pd.DataFrame({"elapsed": [1, 5], "dose": 1}).to_csv("future.csv", index=False)
    future = {"future": {"dose": [1, 1]}} if covariates else {}
    expected = model.forecast(visits, elapsed=[1, 5], each=True, **future).state_probabilities.reshape(-1, 3)
    for flags in [["--future", "future.csv"]] + ([] if covariates else [["--elapsed", "1,5"]]):
        found = table("forecast", "model.json", "visits.csv", *flags)
        assert_allclose(found[["p_1", "p_2", "p_3"]], expected, atol=1e-5)


def test_times_in_the_models_own_column_hold_for_all_sequences(visits):
    model, future = fitted(), pd.DataFrame({"years": [10, 12.5]})
    future.to_csv("future.csv", index=False)
    expected = model.forecast(visits, 2, future=future, each=True).state_probabilities.reshape(-1, 3)
    found = table("forecast", "model.json", "visits.csv", "--future", "future.csv")
    assert_allclose(found[["p_1", "p_2", "p_3"]], expected, atol=1e-5)
    assert table("sample", "model.json", "--future", "future.csv")["years"].tolist() == [10, 12.5]
    assert "--elapsed" in refusal("forecast", "model.json", "visits.csv", "--steps", 2)


def test_the_report_of_rates_has_the_hazard_ratios(visits):
    ratio = fitted("--transition-covariates", "dose").rate_estimates(visits).hazard_ratios["dose"]
    page = run("report", "model.json", "visits.csv")
    assert f"{ratio.estimate[0, 1]:.3f}" in page and f"{ratio.lower[0, 1]:.3f} to" in page
    assert "From state 0" in page and "Dwell times" not in page


@pytest.mark.parametrize("clusters", [[], ["--clusters", 2]])
def test_a_report_counts_a_weight_as_so_many_copies(visits, clusters):
    weighted = visits.assign(copies=1 + 4 * visits["dose"])
    weighted.to_csv("weighted.csv", index=False)
    flags = ["--group", "id", "--weights", "copies", "--columns", "grade", "--family", "categorical"]
    run("fit", "weighted.csv", "--states", 2, *flags, *clusters, "-o", "model.json")
    shares = np.average(rh.load("model.json").predict_proba(weighted), 0, weighted["copies"])
    rows = re.findall("share of rows(.*?)</tr>", run("report", "model.json", "weighted.csv"), re.DOTALL)
    assert_allclose(np.array(re.findall(r"([\d.]+)%", "".join(rows)), float), 100 * shares, atol=0.06)


def test_a_mixture_is_no_template():
    run("fit", "visits.csv", "-g", "id", "-c", "grade", "--states", 1, "--clusters", 2, "-o", "model.json")
    assert "--clusters" in refusal("fit", "visits.csv", "--template", "model.json")
