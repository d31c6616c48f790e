"""An estimator's start and transitions: from its attributes to a native model, and back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ._native import Model, Schema
from ._settings import written
from ._table import covariates_at
from ._typing import AnyArray, Emissions, FloatArray, Matrix, Predictor
from .chains import Rates

#: The emission of each state, if several states have the same one.
Tied = list[int] | None

#: Stands in for the emissions where only the chain matters.
NO_EMISSIONS: Emissions = (("categorical", {"symbols": 1}, 1, None, {"probabilities": 1.0}, {}),)
ATTRIBUTES = (
    "startprob_",
    "transmat_",
    "transition_coefficients_",
    "transition_shared_coefficients_",
    "start_coefficients_",
)
#: The native parameters that have a value for each move, which the user sees by origin and target.
MOVE_PARAMETERS = ("transmat", "rates", "transition_coefficients")


class Attribute:
    """An estimator's attribute for a parameter of the chain.

    Some settings make a parameter follow from the others, and `why_unused` then says which. It can be read,
    but not changed, since a change would have no effect.
    """

    def __init__(self, why_unused: Callable[[Any], str | None]) -> None:
        self._why_unused = why_unused

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is None:
            return self
        is_unused = self._why_unused(estimator) is not None
        if is_unused and self._name == "startprob_" and estimator.start != "stationary":
            raise AttributeError("start_covariates drive the start; startprob_at gives it for their values")
        if is_unused and self._name == "startprob_":
            return _read_only(estimator.get_stationary_distribution())
        if self._name == "transmat_" and isinstance(getattr(estimator, "transitions", None), Rates):
            raise AttributeError(
                "with Rates there is no single transmat_; see rates_ and transmat_at(elapsed=)"
            )
        if is_unused and self._name == "transmat_" and estimator._is_structured():
            return _read_only(estimator.transmat_at())
        value = estimator.__dict__.get(self._name)
        if value is None and self._name in estimator._arguments_shown:
            value = getattr(estimator, self._name[:-1])
        if value is None:
            raise AttributeError(f"{self._name} is not set", name=self._name)
        return _read_only(value) if is_unused else value

    def __set__(self, estimator: Any, value: Any) -> None:
        if reason := self._why_unused(estimator):
            raise ValueError(f"setting {self._name} would have no effect, because {reason}")
        estimator.__dict__[self._name] = value

    def __delete__(self, estimator: Any) -> None:
        if vars(estimator).pop(self._name, None) is None:
            raise AttributeError(f"{self._name} is not set", name=self._name)


def why_no_startprob(estimator: Any) -> str | None:
    if estimator.start == "stationary":
        return 'start="stationary" takes it from transmat_; set that, or use start="free"'
    if "start_coefficients_" in estimator.__dict__ and written(estimator.start_covariates):
        return "start_covariates drive the start; set start_coefficients_"
    return None


def why_no_start_coefficients(estimator: Any) -> str | None:
    has_any = written(estimator.start_covariates)
    return None if has_any else "there are no start_covariates; name them, or set startprob_"


def why_no_transmat(estimator: Any) -> str | None:
    if "transition_coefficients_" in estimator.__dict__ and estimator._covariates():
        return "transition_covariates drive the transitions; set transition_coefficients_"
    if estimator._is_structured():
        return "the argument transitions gives the chain a structure; set transitions_"
    return None


def why_no_coefficients(estimator: Any) -> str | None:
    return (
        None if estimator._covariates() else "there are no transition_covariates; name them, or set transmat_"
    )


def why_no_transitions(estimator: Any) -> str | None:
    if estimator._is_structured():
        return None
    return "the argument transitions names no kind of chain; give it one, or set transmat_"


def why_no_endprob(estimator: Any) -> str | None:
    return None if stops(estimator.end) else 'it is used only with end="free"'


def stops(end: object) -> bool:
    """Whether the argument `end` asks for a probability of stopping in each state."""
    return isinstance(end, str) and end == "free"


def values_of(estimator: Any) -> dict[str, Any]:
    """The present value of each attribute, or None where it is not set or follows from the others."""
    is_driven = estimator.transition_covariates is not None
    return {
        "startprob_": None if estimator.start == "stationary" else getattr(estimator, "startprob_", None),
        "transmat_": None if estimator._is_structured() else getattr(estimator, "transmat_", None),
        "transition_coefficients_": getattr(estimator, "transition_coefficients_", None)
        if is_driven
        else None,
        "transition_shared_coefficients_": vars(estimator).get("transition_shared_coefficients_"),
        "start_coefficients_": vars(estimator).get("start_coefficients_"),
    }


def predictor(covariates: Any, schema: Schema | None) -> Predictor | None:
    """The columns that the covariates of the transitions or the start stand for, if there are any."""
    formula = None if covariates is None else written(covariates)
    return (schema or Schema()).predictor(formula) if formula else None


def model(
    estimator: Any,
    values: Mapping[str, Any],
    emissions: Emissions,
    tied: Tied,
    draft: bool,
    schema: Schema | None = None,
) -> Model:
    """A model with these emissions and these values of the attributes, which a `draft` may leave as None.

    `schema` knows the levels and knots of the formulas.
    """
    moves = predictor(estimator.transition_covariates, schema)
    first = predictor(estimator.start_covariates, schema)
    is_plain_regression = moves and not isinstance(values["transmat_"], dict)
    transitions = values["transition_coefficients_" if is_plain_regression else "transmat_"]
    mask = mask_for_fit(estimator, transitions) if draft else estimator.transition_mask
    if draft and moves and transitions is None:
        transitions = _as_intercepts(values["transmat_"], len(moves["covariates"]))
    states, start, n_jobs = estimator.n_components, first or estimator.start, estimator.n_jobs
    built = Model(
        states, start, values["startprob_"], transitions, mask, moves, emissions, n_jobs, draft, tied
    )
    if built.has_random_effects and not estimator._takes_random_terms:
        raise ValueError(f"{type(estimator).__name__} cannot take random(); use rapidhmm.HMM")
    if moves and moves.get("shared"):
        built.assign("transition_shared_coefficients", values.get("transition_shared_coefficients_"), draft)
    if first:
        coefficients = values.get("start_coefficients_")
        if draft and coefficients is None:
            coefficients = _start_as_intercepts(values["startprob_"], states, len(first["covariates"]))
        built.assign("start_coefficients", coefficients, draft)
    return built


def mask_for_fit(estimator: Any, transmat: Matrix) -> Matrix:
    """The moves that a fit from this `transmat` may use.

    Those of a sparse `transmat_` stay the only ones even when its values are guessed anew.
    """
    present: Matrix = None if transmat is not None else vars(estimator).get("transmat_")
    if present is None or estimator.transition_mask is not None or not is_sparse(present):
        return estimator.transition_mask
    pattern = present.tocsr(copy=True)
    pattern.data[:] = 1
    return pattern


def attributes(
    model: Model, values: Mapping[str, FloatArray], estimator: Any, typical: Matrix = None
) -> dict[str, Any]:
    """The attributes that hold these values of a model's chain, with None for those that it does not have.

    If covariates drive the transitions, `transmat_` is the `typical` matrix.
    """
    found = laid_out(model, values, estimator)
    return {
        "startprob_": found.get("startprob"),
        "transmat_": found.get("transmat", typical),
        "transition_coefficients_": found.get("transition_coefficients"),
        "transition_shared_coefficients_": found.get("transition_shared_coefficients"),
        "start_coefficients_": found.get("start_coefficients"),
    }


def laid_out(model: Model, arrays: Mapping[str, FloatArray], estimator: Any) -> dict[str, Any]:
    """Arrays in the shapes of the chain's native parameters, in the forms of the estimator's attributes."""
    found: dict[str, Any] = dict(arrays)
    if "transmat" in found:
        transmat = estimator.__dict__.get("transmat_", getattr(estimator, "transmat", None))
        like = transmat if is_sparse(transmat) else estimator.transition_mask
        found["transmat"] = as_matrix(model, found["transmat"].ravel(), like)
    for name in found.keys() & {"rates", "transition_coefficients"}:
        found[name] = as_matrix(model, found[name])
    return found


def part_of(model: Model, arrays: Mapping[str, FloatArray]) -> dict[str, FloatArray]:
    """Those of these arrays, by the names of native parameters, that belong to the chain."""
    return {name: arrays[name] for name in ("startprob", *model.chain_parameters()) if name in arrays}


def matrix_at(model: Model, covariates: Sequence[float]) -> FloatArray:
    """The transition matrix into a row that has these values of the model's own covariates."""
    matrix: FloatArray = as_matrix(model, model.transitions_at(covariates))
    return matrix


def at_zero(names: Sequence[str] | None, options: Mapping[str, Any]) -> list[float]:
    """The values of these covariates at which a regression is its intercept. Level -1 is a new one."""
    levels = {term["column"] for term in options.get("random", ())}
    return [-1.0 if name in levels else 0.0 for name in names or ()]


def at_each_row(
    function: Callable[[Any], Any], names: Sequence[str] | None, values: Any, schema: Schema
) -> FloatArray:
    """What a function of these covariates gives for one row of their sources, or for each row of a table."""
    if not names:
        is_table = np.ndim(values) == 2
        one = np.asarray(function(() if is_table or isinstance(values, Mapping) else values))
        return np.repeat(one[None], len(values), axis=0) if is_table else one
    rows, is_row = covariates_at(names, values, schema)
    results = np.array([function(row) for row in rows.tolist()])
    return results[0] if is_row else results


def on_moves(model: Model, matrix: AnyArray) -> AnyArray:
    """The entry of a states × states array for each move that the model has."""
    moves = model.moves()
    return matrix.reshape(-1, *matrix.shape[2:]) if moves is None else matrix[moves]


def as_matrix(model: Model, values: FloatArray, like: Matrix = None) -> Matrix:
    """One value for each move, laid out by origin and target; sparse if `like` is."""
    states, moves = model.states, model.moves()
    if moves is None:
        return values.reshape(states, states, *values.shape[1:])
    if is_sparse(like):
        return type(like)(type(like.tocsr())((values, moves), shape=(states, states)))
    matrix = np.zeros((states, states, *values.shape[1:]))
    matrix[moves] = values
    return matrix


def is_sparse(matrix: Matrix) -> bool:
    """Whether this is one of SciPy's sparse arrays or matrices."""
    return hasattr(matrix, "tocsr")


def _as_intercepts(transmat: Matrix, covariates: int) -> Any:
    """The coefficients under which these are the probabilities whatever the covariates."""
    if transmat is None:
        return None
    logs = np.log(np.maximum(transmat.toarray() if is_sparse(transmat) else transmat, 1e-12))
    return np.dstack([logs - logs.diagonal()[:, None], np.zeros((*logs.shape, covariates))])


def _start_as_intercepts(startprob: Any, states: int, covariates: int) -> Any:
    if startprob is None:
        return None
    if np.shape(startprob) != (states,):
        raise ValueError(f"startprob_ must have shape ({states},), but has shape {np.shape(startprob)}")
    logs = np.log(np.maximum(startprob, 1e-12))
    return np.column_stack([logs - logs[0], np.zeros((states, covariates))])


def _read_only(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        values = values.view()
        values.flags.writeable = False
    return values
