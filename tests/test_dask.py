"""Dask frames and bags give what the same rows give in memory."""

import dask
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, futures_of
from numpy.testing import assert_allclose, assert_array_equal

import rapidhmm as rh
from rapidhmm import hmm
from rapidhmm._distributed import RemoteData


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def steps(monkeypatch):
    """Functions to call before each distributed E-step. A small data set is fetched whole and has none."""
    hooks, taken, expect = [], [], RemoteData.expect

    def watched(data, model):
        taken.append(model)
        for hook in hooks:
            hook(data, len(taken))
        return expect(data, model)

    monkeypatch.setattr(RemoteData, "expect", watched)
    yield hooks
    assert len(taken) >= 2


def tracks(lengths, interleaved=False):
    rng, rows = np.random.default_rng(0), sum(lengths)
    ids = np.repeat([f"unit {9 - number}" for number in range(len(lengths))], lengths)
    state = np.cumsum(rng.random(rows) < 0.05) % 2
    frame = pd.DataFrame({
        "id": ids,
        "x": rng.normal(3.0 * state),
        "count": rng.poisson(2 + 6 * state),
        "size": rng.gamma(3, 1 + 3 * state),
        "word": np.where(rng.random(rows) < 0.2 + 0.6 * state, "loud", "soft"),
        "year": rng.normal(2000, 1, rows),
        "known": np.where(rng.random(rows) < 0.1, np.array(["a", "b"])[state], None),
    })  # fmt: skip
    frame.loc[::17, "x"], frame.loc[rows - 1, "word"] = np.nan, "rare"
    if not interleaved:
        return frame
    return frame.iloc[frame.groupby("id").cumcount().argsort(kind="stable")].reset_index(drop=True)


def parameters(model):
    native = model._current()
    own = [native.values(name) for one in native.emission_parameters() for name in one.values()]
    return np.concatenate([np.ravel(values) for values in (model.startprob_, model.transmat_, *own)])


def assert_same_fit(found, expected):
    assert found.log_likelihood_ == pytest.approx(expected.log_likelihood_, rel=1e-12)
    assert_allclose(parameters(found), parameters(expected), rtol=1e-9, atol=1e-9)


def general(**options):
    families = {"x": rh.Gaussian(lags=1), "count": rh.Poisson(), "size": rh.Gamma(), "word": rh.Categorical()}
    return rh.HMM(2, families, random_state=0, n_init=2, **options)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"start": "stationary"}, {"transition_covariates": ["year"]}], ids=str
)
def test_groups_that_span_partitions_stay_whole(interleaved, options, steps):
    frame = tracks([50, 45_000, 1, 9000, 13_000, 99], interleaved)
    remote = dd.from_pandas(frame, npartitions=5)
    found, expected = general(**options).fit(remote, groups="id"), general(**options).fit(frame, groups="id")
    assert_same_fit(found, expected)
    assert found.emissions_["word"].symbols == ["loud", "rare", "soft"]
    assert found.score(remote) == pytest.approx(expected.score(frame), rel=1e-12)
    assert found.bic(remote) == pytest.approx(expected.bic(frame), rel=1e-12)


@pytest.mark.parametrize(
    ("family", "columns"),
    [
        (rh.Gaussian(covariance_type="full"), ("x", "size")),
        (rh.Gaussian(covariates=["year"]), "x"),
        (rh.GaussianMixture(), "x"),
        (rh.StudentT(), "x"),
        (rh.LogNormal(), "size"),
        (rh.Beta(), "share"),
        (rh.VonMises(), "share"),
        (rh.Bernoulli(), "many"),
        (rh.Categorical(), "count"),
        (rh.Multinomial(), ("count", "many")),
        (rh.NegativeBinomial(), "count"),
    ],
    ids=str,
)
def test_every_family_fits_as_it_does_in_memory(family, columns, steps):
    frame = tracks([30_000, 20_000, 17_000]).eval("share = size / (size + 5)").eval("many = count > 4")
    found, expected = (
        rh.HMM(2, {columns: family}, random_state=0, n_init=1, n_iter=4).fit(X, groups="id")
        for X in (dd.from_pandas(frame, npartitions=3), frame)
    )
    assert_same_fit(found, expected)


def test_labels_and_empty_partitions_and_one_long_sequence(steps):
    frame = tracks([90_000])[["x", "known"]]
    remote = dd.from_pandas(frame, npartitions=4).map_partitions(lambda part: part[part.index >= 23_000])
    found, expected = (
        hmm.GaussianHMM(2, random_state=0).fit(X, labels="known") for X in (remote, frame[23_000:])
    )
    assert_same_fit(found, expected)
    assert found.state_names_ == ["a", "b"]
    assert_array_equal(found.predict(remote).compute(), expected.predict(frame[23_000:]))


def test_labels_too_rare_for_a_sample_still_name_the_states():
    frame = tracks([45_000, 45_000])[["x", "id"]].assign(known=-1)
    frame.loc[frame["x"][80_000:].idxmax(), "known"] = 0
    found, expected = (
        hmm.GaussianHMM(2, random_state=0).fit(X, groups="id", labels="known")
        for X in (dd.from_pandas(frame, npartitions=2), frame)
    )
    assert_same_fit(found, expected)
    assert found.means_[0, 0] > found.means_[1, 0]


@pytest.mark.parametrize("interleaved", [False, True])
def test_predictions_are_lazy_and_line_up_with_the_rows(interleaved):
    frame = tracks([50, 300, 1, 130], interleaved)
    model, remote = general().fit(frame, groups="id"), dd.from_pandas(frame, npartitions=4)
    states, probabilities = model.predict(remote), model.predict_proba(remote)
    assert isinstance(states, dd.Series) and isinstance(probabilities, dd.DataFrame)
    assert_array_equal(remote.assign(state=states).compute()["state"], model.predict(frame))
    assert_allclose(probabilities.compute(), model.predict_proba(frame), atol=1e-12)


@pytest.mark.parametrize("persisted", [False, True])
def test_files_without_known_divisions_keep_their_row_order(tmp_path, persisted):
    frame = tracks([50, 300, 130], interleaved=True).drop(columns="known")
    dd.from_pandas(frame, npartitions=4).to_parquet(tmp_path, write_index=False)
    model, remote = general().fit(frame, groups="id"), dd.read_parquet(tmp_path).drop(columns="year")
    assert_array_equal(
        model.predict(remote.persist() if persisted else remote).compute(), model.predict(frame)
    )


def test_a_frame_that_changes_between_computations_is_refused():
    frame, seeds = tracks([400])[["x", "count"]], iter(range(1000))
    model = rh.HMM(2, {"x": rh.Gaussian()}, random_state=0).fit(frame)
    remote = dd.from_pandas(frame, npartitions=2)
    shuffled = remote.map_partitions(
        lambda part: part.sample(frac=1, random_state=next(seeds)), meta=frame[:0]
    )
    with pytest.raises(ValueError, match="persist"):
        model.predict(shuffled).compute()
    kept = shuffled.persist()
    assert_array_equal(model.predict(kept).compute(), model.predict(kept.compute()))
    stamped = remote.map_partitions(lambda part: part.assign(count=next(seeds)), meta=frame[:0])
    assert_array_equal(model.predict(stamped).compute(), model.predict(frame))


def test_a_bag_holds_a_sequence_in_each_item(steps):
    counts = np.split(tracks([90_000])["count"].to_numpy(), 45)
    sequences = [part[:, None] for part in counts]
    remote = db.from_sequence(counts, npartitions=45)
    model = hmm.PoissonHMM(2, random_state=0).fit(remote)
    assert_same_fit(model, hmm.PoissonHMM(2, random_state=0).fit(sequences))
    assert_array_equal(model.predict(remote).compute(), model.predict(sequences).reshape(45, -1))


def test_complaints_name_the_partition():
    frame = tracks([200, 200, 200])[["id", "count"]]
    model = hmm.PoissonHMM(2, random_state=0).fit(frame, groups="id")
    frame.loc[405, "count"] = -3
    remote = dd.from_pandas(frame, npartitions=4)
    for call in model.score, lambda X: hmm.PoissonHMM(2).fit(X, groups="id"):
        with pytest.raises(ValueError, match='partition 2, row 105, column "count": -3 is not a count'):
            call(remote)
    with pytest.raises(ValueError, match="whole sequence"):
        model.score(db.from_sequence([1, 2]))
    with pytest.raises(TypeError, match="only fit, score"):
        model.filter(remote)


def test_a_cluster_that_loses_a_worker_gives_the_local_fit(steps):
    frame, lost = tracks([9000, 30_000, 500, 22_000, 18_500]), []
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:

        def lose_a_worker(data, step):
            if step == 2:
                holder = next(iter(client.who_has(futures_of(data.shards)).values()))[0]
                (nanny,) = (nanny for nanny in cluster.workers.values() if nanny.worker_address == holder)
                lost.append(psutil.Process(nanny.pid))
                lost[0].kill()

        steps.append(lose_a_worker)
        found = general().fit(dd.from_pandas(frame, npartitions=6), groups="id")
        assert not lost[0].is_running()
    assert_same_fit(found, general().fit(frame, groups="id"))
