"""The base of all estimators: a clean start for each fit, and versioned pickles."""

from collections.abc import Callable
from functools import cache, cached_property
from inspect import cleandoc
from textwrap import dedent
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fastpr._engine.replay import Replay

FORMAT_VERSION = 1


class Estimator(BaseEstimator):
    """A pickle holds no cached property, and otherwise only arrays and public classes."""

    _private_state: tuple[str, ...] = ()  # that a later `partial_fit` would build on
    _derived: tuple[str, ...] = ()  # cached properties that follow from public attributes

    def __setattr__(self, name: str, value: Any) -> None:
        """Replacing an attribute outdates whatever was prepared from it."""
        state = self.__dict__
        if name in state:
            state["_replay"] = Replay()
            for cached in self._derived:
                state.pop(cached, None)
        super().__setattr__(name, value)

    @classmethod
    def _fill_doc(cls, line: str, text: str) -> None:
        """Put shared text in the place of a line of the docstring."""
        if cls.__doc__:
            shared = "\n" + dedent(text).strip()
            cls.__doc__ = cleandoc(cls.__doc__).replace(f"\n{line}", shared, 1)

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """Reading the signature would take a tenth of a small fit."""
        return super()._get_param_names()

    def _begin_fit(self) -> None:
        """Check the parameters, and forget the last fit."""
        self._validate_params()
        if len(vars(self)) > len(self._parameter_constraints):
            for name in list(vars(self)):
                if name.endswith("_") or name in self._private_state or self._is_cached(name):
                    delattr(self, name)
        self._warm("_replay")

    @cached_property
    def _replay(self) -> Replay:
        return Replay()

    def _one_row(self, X: Any, prepare: Callable, *key: Any) -> Any:
        """Replays `prepare(X.dtype, *key)`, if `X` is one row that needs no check of names."""
        state = self.__dict__
        if (
            type(X) is np.ndarray
            and X.shape == (1, state.get("n_features_in_"))
            and X.dtype.kind in "biuf"
            and "feature_names_in_" not in state
        ):
            return self._replay.run(X, prepare, X.dtype, *key)
        return None

    def _warm(self, name: str) -> None:
        """Fill a cached property now, so that predicting changes nothing."""
        self.__dict__.pop(name, None)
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
        self.__dict__.update(state)
