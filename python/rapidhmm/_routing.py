"""scikit-learn's metadata routing, by which a pipeline or a search hands `groups` and the like to a model."""

from __future__ import annotations

from typing import Any, Self

from ._typing import Keywords

#: Whether a method wants a keyword, or the name under which the caller gives it. With None it is an error.
Request = bool | str | None

#: `lengths` is not among them: it has no value for each row, so a search could not split it into folds.
_ROUTED = tuple(Keywords.__annotations__)
_METHODS = "fit", "partial_fit", "score", "predict", "predict_proba"


class Routable:
    """An estimator whose methods take `Keywords`. Only these methods of it need scikit-learn."""

    #: scikit-learn's `clone` copies the attribute of this name.
    _metadata_request: Any

    def get_metadata_routing(self) -> Any:
        """Which keywords each method has asked scikit-learn for."""
        from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

        if "_metadata_request" in vars(self):
            return get_routing_for_object(self._metadata_request)
        routing = MetadataRequest(owner=type(self).__name__)
        for method in _METHODS:
            for keyword in _ROUTED:
                getattr(routing, method).add_request(param=keyword, alias=None)
        # A pipeline's `score` always passes this on, if only as None, and fails unless some step knows it.
        routing.score.add_request(param="sample_weight", alias=None)
        return routing

    def set_fit_request(self, **requests: Request) -> Self:
        """Says which keywords scikit-learn passes to `fit`, as in `set_fit_request(groups=True)`."""
        return self._request("fit", requests)

    def set_partial_fit_request(self, **requests: Request) -> Self:
        """Says which keywords scikit-learn passes to `partial_fit`."""
        return self._request("partial_fit", requests)

    def set_score_request(self, **requests: Request) -> Self:
        """Says which keywords scikit-learn passes to `score`."""
        return self._request("score", requests)

    def set_predict_request(self, **requests: Request) -> Self:
        """Says which keywords scikit-learn passes to `predict`."""
        return self._request("predict", requests)

    def set_predict_proba_request(self, **requests: Request) -> Self:
        """Says which keywords scikit-learn passes to `predict_proba`."""
        return self._request("predict_proba", requests)

    def _request(self, method: str, requests: dict[str, Request]) -> Self:
        from sklearn import get_config

        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                f"set_{method}_request would have no effect until "
                "sklearn.set_config(enable_metadata_routing=True) is called"
            )
        routing = self.get_metadata_routing()
        for keyword, alias in requests.items():
            if keyword not in _ROUTED:
                advice = "; give each row's sequence as groups" if keyword == "lengths" else ""
                raise TypeError(f"scikit-learn can route {', '.join(_ROUTED)}, but not {keyword}{advice}")
            getattr(routing, method).add_request(param=keyword, alias=alias)
        self._metadata_request = routing
        return self
