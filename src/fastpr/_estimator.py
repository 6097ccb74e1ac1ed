"""The base of all estimators: a clean start for each fit, and versioned pickles."""

from functools import cached_property
from typing import Any

from sklearn.base import BaseEstimator

FORMAT_VERSION = 1


class Estimator(BaseEstimator):
    """A pickle holds no cached property, and otherwise only arrays and public classes."""

    def _begin_fit(self) -> None:
        """Check the parameters, and forget the last fit."""
        self._validate_params()
        if len(vars(self)) > len(self._parameter_constraints):
            for name in list(vars(self)):
                if name.endswith("_") or name in self._private_state or self._is_cached(name):
                    delattr(self, name)

    _private_state: tuple[str, ...] = ()  # that a later `partial_fit` would build on

    def _warm(self, name: str) -> None:
        """Fill a cached property now, so that predicting changes nothing."""
        vars(self).pop(name, None)
        getattr(self, name)

    @classmethod
    def _is_cached(cls, name: str) -> bool:
        return isinstance(getattr(cls, name, None), cached_property)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if not self._is_cached(name)}
        return {**state, "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, but this fastpr "
                f"reads formats up to {FORMAT_VERSION}. Upgrade fastpr to load it."
            )
        vars(self).update(state)
