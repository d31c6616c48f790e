"""Small random fits that draw all options independently, so that every combination comes up."""

from dataclasses import dataclass

import numpy as np

import rapidhmm as rh
from dice import DATA, FAMILIES, Dice

#: The parameters that have a value for each state and column, and so can be held singly or sorted by.
SINGLE = {
    "Gaussian": ["mean"],
    "StudentT": ["mean", "scale", "df"],
    "LogNormal": ["log_mean", "log_variance"],
    "Gamma": ["mean", "shape"],
    "Weibull": ["scale", "shape"],
    "Beta": ["mean", "concentration"],
    "VonMises": ["mean", "concentration"],
    "WrappedCauchy": ["mean", "concentration"],
    "Poisson": ["rate"],
    "NegativeBinomial": ["mean", "shape"],
}


@dataclass
class Fit:
    model: rh.HMM
    X: dict
    lengths: list
    keywords: dict
    #: For each parameter that is held, its values, with NaN where they are free.
    held: dict


def masks(k):
    upper, eye = np.tri(k, dtype=bool).T, np.eye(k, dtype=bool)
    halves = (np.arange(k) < k / 2)[:, None] == (np.arange(k) < k / 2)
    return [upper, upper & np.tri(k, k=1, dtype=bool), eye | np.roll(eye, 1, 1), eye, halves]


def walk(dice, allowed, length):
    states = [dice.rng.integers(len(allowed))]
    while len(states) < length:
        states.append(states[-1] if dice.chance(0.7) else dice.pick(np.flatnonzero(allowed[states[-1]])))
    return states


def draw_chain(dice, k, allowed, lasts):
    """The arguments that describe the chain, and those of its values that are held."""
    chain, held = {}, {}
    if not allowed.all() and dice.chance(0.7):
        chain["transition_mask"] = allowed
    if dice.chance(0.2):
        chain["transition_covariates"] = ["z"]
    else:
        if dice.chance(0.3) or (not allowed.all() and "transition_mask" not in chain):
            chain["transmat"] = dice.simplex(k, k, allowed=allowed)
            if dice.chance(0.3):
                held["transmat"] = chain["transmat"]
        if dice.chance(0.2):
            chain["transmat_prior"] = dice.pick([0.5, 2, 30])
        if allowed.all() and k > 2 and not held and dice.chance(0.15):
            held["transmat"] = np.full((k, k), np.nan)
            held["transmat"][0, 1] = 0.125
    if "transition_covariates" not in chain and dice.chance(0.15):
        chain["start"] = "stationary"
    else:
        if dice.chance(0.3):
            chain["startprob"] = dice.simplex(k)
            if dice.chance(0.3):
                held["startprob"] = chain["startprob"]
        if dice.chance(0.2):
            chain["startprob_prior"] = dice.pick([0.5, 2])
    if dice.chance(0.25):
        chain["end"] = dice.pick(["free", sorted(set(lasts))])
    return chain, held


def draw_structure(dice, k):
    if k == 4 and dice.chance(0.5):
        return rh.Kronecker(dice.simplex(2, 2), dice.simplex(2, 2))
    return rh.StayOrJump(dice.pick([0.01, 0.3]), dice.pick([None, dice.simplex(k)]))


def add_regressions(dice, emissions, options):
    """Lets the families, the moves and the start depend on z, wherever no value was given for them."""
    for columns, family in emissions.items():
        settings = family.get_params()
        is_blank = all(value is None for value in family._values().values()) and settings.get("prior", 1) == 1
        is_plain = (
            not (settings.get("lags") or family.covariates)
            and settings.get("covariance_type", "diag") == "diag"
        )
        is_named = any(name.startswith(columns[0]) for name in options.get("fixed", {}))
        if is_blank and is_plain and not is_named and not isinstance(family, rh.GaussianMixture):
            last = dice.pick(SINGLE.get(type(family).__name__, ["mean"]))
            family.covariates = dice.pick(["z", "shared(z)", "z + cyclic(z, 3)", {last: "z"}])
            family.penalty = dice.pick([0, 0, 0, 1])
    if "transition_covariates" in options:
        options["transition_covariates"] = dice.pick(["shared(z)", "z + cyclic(z, 3)"])
    if not options.keys() & {"start", "startprob", "startprob_prior"} and dice.chance(0.5):
        options["start_covariates"] = ["z"]


def draw_fit(seed):
    """A fit whose data could have come from its model: the labels and the ends follow a possible path."""
    dice = Dice(seed, wild=False)
    k = dice.pick([1, 2, 2, 3, 3, 4])
    lengths = dice.pick([[40], [40], [15, 25], [1, 12, 20], [6] * 6, [1] * 12, [7]])
    allowed = dice.pick(masks(k)) if dice.chance(0.4) else np.ones((k, k), bool)
    paths = [walk(dice, allowed, length) for length in lengths]
    options, held = draw_chain(dice, k, allowed, [int(path[-1]) for path in paths])
    rows, count, shared = sum(lengths), k, []
    if k > 2 and dice.chance(0.2):
        count, options["emission_of"] = k - 1, dice.rng.permutation([0, *range(k - 1)]).tolist()

    X, emissions = {"z": dice.rng.normal(size=rows) * dice.pick([1, 1, 0, 1e4]) + dice.pick([0, 0, 1e9])}, {}
    for letter in dice.pick(["a", "a", "ab"]):
        name = dice.pick(FAMILIES)
        width = 1 if name == "Categorical" else dice.pick([1, 1, 2, 3])
        columns = tuple(f"{letter}{column}" for column in range(width))
        settings, values = dice.family(name, count, width)
        settings.pop("n_trials", None)
        if name == "Categorical" and dice.chance(0.3):
            settings["prior"] = dice.pick([0.5, 2])
        share = dice.pick([0, 0, 0.5, 1])
        given = {key: value for key, value in values.items() if dice.chance(share)}
        if given and dice.chance(0.2) and "tied" not in settings.values():
            given = {key: np.repeat(value[:1], count, 0) for key, value in given.items()}
        singles = [key for key in SINGLE.get(name, []) if values[key].shape == (count, width)]
        prefix, key = ",".join(columns), dice.pick(singles or [None])
        if given and dice.chance(0.3):
            key = dice.pick(list(given))
            held[f"{prefix}.{key}"] = given[key]
        elif key and dice.chance(0.2):
            held[f"{prefix}.{key}"] = np.where(dice.rng.random((count, width)) < 0.5, values[key], np.nan)
        elif dice.chance(0.2) and (key := dice.pick(list(values))) not in given:
            shared.append(f"{prefix}.{key}")
        elif key and dice.chance(0.05):
            options["order_by"] = f"{prefix}.{key}"
        emissions[columns] = getattr(rh, name)(**settings, **given)
        kind = dice.pick([kind for kind in DATA if kind != "all missing"]) if dice.chance(0.5) else "plain"
        x = dice.observations(name, kind, rows, width)
        x[dice.rng.random(x.shape) < dice.pick([0, 0, 0.1])] = np.nan
        X |= dict(zip(columns, x.T, strict=True))

    keywords = {}
    if dice.chance(0.35):
        keywords["labels"] = np.where(
            dice.rng.random(rows) < dice.pick([0.1, 0.5, 1]), np.concatenate(paths), -1
        )
    if dice.chance(0.2):
        keywords["weights"] = np.r_[
            dice.rng.choice([0, 0.01, 1, 3, 1000], len(lengths) - 1), dice.pick([0.5, 2])
        ]
    if held:
        options["fixed"] = {
            name: np.where(np.isnan(values), None, values).tolist() for name, values in held.items()
        }
    options |= dice.pick(
        [{}, {"n_init": 1}, {"n_init": 3}, {"n_init": 2, "n_iter": 20}, {"n_init": 4, "tol": 0.01}]
    )
    is_plain = allowed.all() and not options.keys() & {"transition_covariates", "transmat", "transmat_prior"}
    if is_plain and "transmat" not in held and dice.chance(0.3):
        options["transitions"] = draw_structure(dice, k)
    for family in emissions.values():
        if hasattr(family, "min_covar") and dice.chance(0.15):
            family.min_covar = dice.pick([1e-6, 0.5])
    options["warm_start"] = dice.chance(0.15)
    if dice.chance(0.3):
        add_regressions(dice, emissions, options)
    model = rh.HMM(k, emissions, shared=shared or None, random_state=seed, n_jobs=1, **options)
    return Fit(model, X, lengths, keywords, held)
