"""The covariates of a family, and the attributes that hold its regressions.

The engine has up to three parameters in place of one that has a regression: `rate_intercept`,
`rate_coefficients` and `rate_shared`. A family keeps them in `intercept`, `coefficients` and
`shared_coefficients`, which are dicts by parameter if `covariates` is one.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

from ._native import Schema
from ._settings import Configurable, written
from ._typing import Covariates, FloatArray, Predictor, Written

#: The attribute that holds each part of a regression, by the ending of its native name.
_PARTS = {"intercept": "intercept", "coefficients": "coefficients", "shared": "shared_coefficients"}


class _Fitted(Configurable):
    """What a family keeps of its regressions beside its arguments."""

    #: The columns that each regressed parameter reads.
    _predictors: dict[str, Predictor] | None = None
    #: The arrays in the attributes that only show what follows from the others.
    _shown: tuple[FloatArray, ...] = ()


@dataclass(repr=False, eq=False, kw_only=True)
class Regressable(_Fitted):
    """The part of a family that lets its parameters depend on covariates."""

    #: The attributes that hold parameters. The first is the one that covariates usually act on, and its last
    #: axis is the columns.
    _parameters: ClassVar[tuple[str, ...]]

    covariates: Covariates | Mapping[str, Covariates] = None
    penalty: float = 0.0
    intercept: Any = None
    coefficients: Any = None
    shared_coefficients: Any = None

    @property
    def terms(self) -> list[str] | dict[str, list[str]]:
        """The name of each term along the last axis of `coefficients`."""
        return self._names_of("covariates")

    @property
    def shared_terms(self) -> list[str] | dict[str, list[str]]:
        """The name of each term along the last axis of `shared_coefficients`."""
        return self._names_of("shared")

    def _names_of(self, role: str) -> list[str] | dict[str, list[str]]:
        predictors = self._predictors or self._resolved(Schema())._predictors or {}
        names = {parameter: [*predictor.get(role, ())] for parameter, predictor in predictors.items()}
        return names if isinstance(self.covariates, Mapping) else next(iter(names.values()), [])

    # The formulas

    def _formulas(self) -> dict[str, Written]:
        """The covariates of each parameter that has any, in the order of the parameters."""
        if self.covariates is None:
            return {}
        given = self.covariates if isinstance(self.covariates, Mapping) else {"mean": self.covariates}
        own = self._by_parameter(given, "covariates")
        return {name: formula for name in self._parameters if (formula := written(own.get(name)))}

    def _by_parameter(self, given: Mapping[str, Any], argument: str) -> dict[str, Any]:
        """A dict under the parameters' own names. "mean" stands for the first, whatever it is called."""
        names = [name for name in self._parameters if name not in ("coefficients", "origin")]
        own = {names[0] if name == "mean" else name: value for name, value in given.items()}
        for name in own.keys() - names:
            raise ValueError(f"{argument} names {name!r}, but {type(self).__name__} has {', '.join(names)}")
        if len(own) < len(given):
            raise ValueError(f'{argument} names {names[0]!r} twice, since "mean" stands for it')
        return own

    def _resolved(self, schema: Schema | None) -> Self:
        """The family, knowing the columns that its formulas stand for under this schema."""
        if self.covariates is None and self._predictors is None:
            return self
        twin, known = copy.copy(self), schema or Schema()
        twin._predictors = {name: known.predictor(formula) for name, formula in self._formulas().items()}
        return twin

    def _regression_options(self) -> dict[str, Any]:
        """What the regressions add to the options of the native family."""
        if self.penalty != 0 and not (isinstance(self.penalty, Real) and 0 < self.penalty < float("inf")):
            raise ValueError(f"penalty must be a finite number of zero or more, not {self.penalty!r}")
        if not self._predictors:
            if self.penalty:
                raise ValueError("penalty would have no effect, because the family has no covariates")
            return {}
        options: dict[str, Any] = {"regression": self._predictors}
        if self.penalty:
            options["penalty"] = float(self.penalty)
        return options

    def _take_regressions(self, options: Mapping[str, Any], schema: Schema) -> Self:
        """Takes the covariates and the penalty from the options of a native family."""
        closed_form = {"mean": {"covariates": options["covariates"]}} if options.get("covariates") else {}
        if predictors := options.get("regression") or closed_form:
            formulas = {name: schema.written(predictor) for name, predictor in predictors.items()}
            self.covariates = (
                formulas[self._parameters[0]] if [*formulas] == [self._parameters[0]] else formulas
            )
            self.penalty = options.get("penalty") or 0.0
        return self

    # The values, by the names of native parameters

    def _values(self) -> dict[str, Any]:
        """The value of each parameter, or None. One that has a regression may stand for its intercept."""
        values = {name: getattr(self, name) for name in self._parameters}
        formulas = self._formulas()
        if formulas and self._parameters[0] in formulas:
            values.pop("coefficients", None)
        for ending, attribute in _PARTS.items():
            if (held := getattr(self, attribute)) is None and not formulas:
                continue
            if attribute in values and not isinstance(held, Mapping):
                continue  # The coefficients of a family's own lags.
            own = self._parts_in(attribute, held, [*formulas])
            values |= {f"{name}_{ending}": own.get(name) for name in formulas}
        if formulas and isinstance(values.get("coefficients"), Mapping):
            del values["coefficients"]
        if self._shown:
            values = {name: None if id(own) in map(id, self._shown) else own for name, own in values.items()}
        return values

    def _parts_in(self, attribute: str, held: Any, regressed: list[str]) -> dict[str, Any]:
        if held is None:
            return {}
        if not regressed:
            raise ValueError(f"{attribute} would have no effect, because the family has no covariates")
        if not isinstance(held, Mapping) and regressed[1:]:
            raise ValueError(f"{attribute} must be a dict by parameter, as covariates is")
        own = self._by_parameter(held, attribute) if isinstance(held, Mapping) else {regressed[0]: held}
        for name in own.keys() - regressed:
            raise ValueError(f"{attribute} names {name!r}, which has no covariates")
        return own

    def _checked_values(self) -> dict[str, Any]:
        """The `_values`, of which none may contradict another."""
        values = self._values()
        for name in self._formulas():
            if values[name] is not None and values[f"{name}_intercept"] is not None:
                raise ValueError(f"{name} and its intercept are both set, and say the same; set one to None")
        # An intercept is the mean where the terms are zero.
        return values | {"origin": None} if values.get("mean_intercept") is not None else values

    def _first_values(self) -> Any:
        """The values of the first parameter, or of its intercept."""
        first, values = self._parameters[0], self._values()
        return values.get(f"{first}_intercept") if values[first] is None else values[first]

    def _part(self, name: str) -> tuple[str, str] | None:
        """The parameter and the ending, if this native name is that of a part of a regression."""
        parameter, _, ending = name.rpartition("_")
        return (parameter, ending) if ending in _PARTS and parameter in self._parameters else None

    def _set(self, name: str, values: Any) -> None:
        """Sets the attribute that holds the native parameter of this name."""
        is_closed_form = name == "coefficients" and "mean" in self._formulas()
        if (part := self._part("mean_coefficients" if is_closed_form else name)) is None:
            setattr(self, name, values)
            return
        parameter, attribute = part[0], _PARTS[part[1]]
        if isinstance(self.covariates, Mapping):
            held = getattr(self, attribute)
            others = self._by_parameter(held, attribute) if isinstance(held, Mapping) else {}
            values = {
                key: own for key, own in (others | {parameter: values}).items() if own is not None
            } or None
        setattr(self, attribute, values)

    def _aliases(self, name: str) -> list[str]:
        """What the native parameter of this name may be called, with its usual name first."""
        if self.covariates is None:
            return [name]
        formulas = self._formulas()
        if name in formulas:
            return [name, f"{name}_intercept"]
        if name == "coefficients" and "mean" in formulas:
            return [name, "mean_coefficients"]
        if (part := self._part(name)) is None:
            return [name]
        short = [_PARTS[part[1]]] if len(formulas) == 1 else []
        return [name, *([part[0]] if part[1] == "intercept" else []), *short]

    def _show(self, name: str, values: FloatArray) -> None:
        """Puts into an attribute values that follow from the others, and that no model is built from."""
        values.flags.writeable = False
        self._set(name, values)
        self._shown = (*self._shown, values)
