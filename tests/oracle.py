"""Slow, plain reference for HMM inference and EM, followed by the checks that the tests share.

A model is a dict: "family" (the class name), then parameters under their attribute names without the
trailing underscore. Covariances are always full matrices. Recursions run in long-double log space, with
each frame's largest log density taken out first so that one huge term cannot round the others away.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln, xlogy

from rapidhmm import hmm

lse = np.logaddexp.reduce
EMISSION = {
    "GaussianHMM": ("means", "covars"),
    "GMMHMM": ("weights", "means", "covars"),
    "PoissonHMM": ("lambdas",),
    "CategoricalHMM": ("emissionprob",),
    "MultinomialHMM": ("emissionprob",),
}


def model(family, transmat, startprob=None, **emission):
    """`variances=` is short for diagonal `covars=`; the start is uniform unless given."""
    if "variances" in emission:
        v = np.broadcast_to(emission.pop("variances"), np.shape(emission["means"]))
        emission["covars"] = v[..., None] * np.eye(v.shape[-1])
    k = len(transmat)
    values = dict(emission, transmat=transmat, startprob=[1 / k] * k if startprob is None else startprob)
    return {"family": family} | {name: np.array(v, float) for name, v in values.items()}


def sticky(k, stay):
    return np.where(np.eye(k), stay, (1 - stay) / (k - 1))


def simulate(p, n, seed, trials=None):
    rng, k = np.random.default_rng(seed), len(p["startprob"])
    z = [rng.choice(k, p=p["startprob"])]
    while len(z) < n:
        z.append(rng.choice(k, p=p["transmat"][z[-1]]))
    z = np.array(z)
    if "lambdas" in p:
        return rng.poisson(p["lambdas"][z]), z
    if "emissionprob" in p:
        counts = rng.multinomial(trials or 1, p["emissionprob"][z])
        return (counts if trials else counts.argmax(1)[:, None]), z
    at = (z, [rng.choice(len(w), p=w) for w in p["weights"][z]]) if "weights" in p else z
    noise = rng.normal(size=p["means"][at].shape)
    return p["means"][at] + np.einsum("tij,tj->ti", np.linalg.cholesky(p["covars"])[at], noise), z


def _log(a):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(a, np.longdouble))


def _log_normal(p, X):
    """Shape (frames, states, mixture components); a plain Gaussian state has one component."""
    k, d = len(p["startprob"]), X.shape[1]
    chol = np.linalg.cholesky(p["covars"].reshape(k, -1, d, d))
    diff = X.astype(np.longdouble)[:, None, None] - p["means"].reshape(k, -1, d)
    white = np.einsum("kmij,tkmj->tkmi", np.linalg.inv(chol), diff)
    norm = _log(np.einsum("kmii->kmi", chol)).sum(-1) + d / 2 * np.log(2 * np.pi)
    return _log(p.get("weights", 1)) - (white**2).sum(-1) / 2 - norm


def log_density(p, X):
    X = np.asarray(X, float)
    if "means" in p:
        return lse(_log_normal(p, X), -1)
    if p["family"] == "CategoricalHMM":
        return _log(p["emissionprob"]).T[X[:, 0].astype(int)]
    rate = p.get("lambdas", p.get("emissionprob"))
    out = (xlogy(X[:, None], rate) - gammaln(X + 1)[:, None]).sum(-1).astype(np.longdouble)
    return out - rate.sum(1) if "lambdas" in p else out + gammaln(X.sum(1) + 1)[:, None]


def smooth(p, X, lengths=None):
    """Log-likelihood, state posteriors, expected start counts and expected transition counts."""
    A, total, posts, trans = _log(p["transmat"]), 0, [], 0
    for B in np.split(log_density(p, X), np.cumsum(lengths or [len(X)])[:-1]):
        top = B.max(1, keepdims=True)
        B = B - top
        f, b = np.zeros_like(B), np.zeros_like(B)
        f[0] = _log(p["startprob"]) + B[0]
        for t in range(1, len(B)):
            f[t] = lse(f[t - 1][:, None] + A, 0) + B[t]
            b[-t - 1] = lse(A + B[-t] + b[-t], 1)
        z = lse(f[-1])
        total += z + top.sum()
        posts.append(np.exp(f + b - z).astype(float))
        trans += np.exp(f[:-1, :, None] + A + (B + b)[1:, None] - z).sum(0).astype(float)
    return float(total), np.concatenate(posts), sum(g[0] for g in posts), trans


def loglik(p, X, lengths=None):
    return smooth(p, X, lengths)[0]


def viterbi(p, X):
    A, B = _log(p["transmat"]), log_density(p, X)
    B = B - B.max(1, keepdims=True)
    best, back = _log(p["startprob"]) + B[0], []
    for row in B[1:]:
        back.append((best[:, None] + A).argmax(0))
        best = (best[:, None] + A).max(0) + row
    path = [best.argmax()]
    for pointers in reversed(back):
        path.append(pointers[path[-1]])
    return np.array(path[::-1])


def log_joint(p, X, z):
    chain = _log(p["startprob"])[z[0]] + _log(p["transmat"])[z[:-1], z[1:]].sum()
    return float(chain + log_density(p, X)[np.arange(len(z)), z].sum())


def em_step(p, X, lengths=None, covariance_type="diag", fixed_means=False):
    """One maximum-likelihood Baum-Welch update."""
    X = np.asarray(X, float)
    _, g, start, trans = smooth(p, X, lengths)
    q = p | {"startprob": start / start.sum(), "transmat": trans / trans.sum(1, keepdims=True)}
    if "lambdas" in p:
        return q | {"lambdas": g.T @ X / g.sum(0)[:, None]}
    if "emissionprob" in p:
        counts = g.T @ (np.arange(p["emissionprob"].shape[1]) == X if X.shape[1] == 1 else X)
        return q | {"emissionprob": counts / counts.sum(1, keepdims=True)}
    parts, d = _log_normal(p, X), X.shape[1]
    r = g[:, :, None] * np.exp(parts - lse(parts, -1, keepdims=True)).astype(float)
    n = r.sum(0)[..., None]
    means = p["means"].reshape(len(n), -1, d) if fixed_means else np.einsum("tkm,td->kmd", r, X) / n
    diff = X[:, None, None] - means
    scatter, n = np.einsum("tkm,tkmi,tkmj->kmij", r, diff, diff), n[..., None]
    pool = int("weights" in p)  # "tied" pools a mixture's components, or else the states
    covars = {
        "full": scatter / n,
        "diag": scatter / n * np.eye(d),
        "spherical": np.einsum("kmii->km", scatter)[..., None, None] / n / d * np.eye(d),
        "tied": scatter.sum(pool, keepdims=True) / n.sum(pool, keepdims=True) + 0 * scatter,
    }[covariance_type]
    q |= {"means": means.reshape(p["means"].shape), "covars": covars.reshape(p["covars"].shape)}
    return q | {"weights": r.sum(0) / g.sum(0)[:, None]} if pool else q


# Shared checks. These touch the package under test, through its public interface only.

ONE_STEP = {"n_iter": 1, "min_covar": 1e-12}


def build(p, **options):
    """An estimator holding the parameters `p`, from which `fit` will start."""
    mixture, values = "weights" in p, {name: v.copy() for name, v in p.items() if name != "family"}
    if mixture:
        options["n_mix"] = p["weights"].shape[1]
    if "covars" in p:
        c = values["covars"]
        values["covars"] = {
            "full": c,
            "diag": np.einsum("...ii->...i", c).copy(),
            "spherical": c[..., 0, 0],
            "tied": c[:, 0] if mixture else c[0],
        }[options.get("covariance_type", "diag")]
    m = getattr(hmm, p["family"])(n_components=len(p["startprob"]), init_params="", **options)
    for name, v in values.items():
        setattr(m, name + "_", v)
    return m


def read(m):
    """The parameters that an estimator holds, as a model."""
    family = type(m).__name__
    p = model(family, m.transmat_, m.startprob_, **{e: getattr(m, e + "_") for e in EMISSION[family]})
    if family == "GMMHMM" and m.covariance_type != "full":
        c, shape = p["covars"], p["means"].shape
        if m.covariance_type == "tied":
            p["covars"] = np.repeat(c[:, None], shape[1], 1)
        else:
            p["covars"] = c.reshape(*shape[:2], -1, 1) * np.eye(shape[2])
    return p


def assert_parameters(m, p, rtol=1e-6):
    got = read(m)
    for name in sorted(p.keys() - {"family"}):
        assert_allclose(got[name], p[name], rtol, rtol / 10, equal_nan=False, err_msg=name)


def assert_inference(m, p, X, lengths=None):
    score, posteriors = smooth(p, X, lengths)[:2]
    assert m.score(X, lengths) == pytest.approx(score, rel=1e-10)
    assert_allclose(m.predict_proba(X, lengths), posteriors, rtol=0, atol=1e-9, equal_nan=False)


def assert_usable(m, X, lengths=None):
    """The parameters describe a real HMM, and it can score, label and sample."""
    p = read(m)
    for name in sorted(p.keys() - {"family"}):
        assert np.isfinite(p[name]).all(), name
        if name in ("startprob", "transmat", "emissionprob", "weights"):
            assert p[name].min() >= 0 and np.allclose(p[name].sum(-1), 1), name
    if "covars" in p:
        assert np.einsum("...ii->...i", p["covars"]).min() > 0, "a variance is zero"
        sd = np.sqrt(np.einsum("...ii->...i", p["covars"]))
        correlation = p["covars"] / sd[..., None] / sd[..., None, :]
        assert np.linalg.eigvalsh(correlation).min() > 1e-13, "a covariance is singular"
    assert m.score(X, lengths) == pytest.approx(loglik(p, X, lengths), rel=1e-3, abs=1e-3)
    assert np.allclose(m.predict_proba(X, lengths).sum(1), 1)
    assert m.predict(X, lengths).shape == (len(X),)
    assert np.isfinite(m.sample(20, random_state=0)[0]).all()


def assert_reaches(m, truth, X, lengths=None):
    """A maximum-likelihood fit is at least as likely as the generating parameters (2 nats of slack)."""
    assert m.score(X, lengths) >= loglik(truth, X, lengths) - 2
    assert_usable(m, X, lengths)


def assert_segments(m, X, z, lengths=None):
    """The labels are `z` up to renaming; returns the fitted state that stands for each true state."""
    labels = m.predict(X, lengths)
    rename = np.array([np.bincount(labels[z == k]).argmax() for k in range(z.max() + 1)])
    assert len(set(rename)) == len(rename) and (rename[z] == labels).all(), "wrong segmentation"
    return rename


def refused(cause):
    """Expect a ValueError whose message names the cause (a regular expression, any letter case)."""
    return pytest.raises(ValueError, match="(?i)" + cause)
