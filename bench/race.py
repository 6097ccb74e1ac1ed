"""A race runs fastpr and its peers on one job, and checks their answers."""

import importlib.util
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

OURS = "fastpr"
DTYPES = ("float32", "float64")
INTELEX = ("intelex",) if importlib.util.find_spec("sklearnex") else ()


class Race(NamedTuple):
    runs: dict[str, Callable]  # by contestant
    check: Callable[[dict], None]  # is given every contestant's result


class SelfTimed(NamedTuple):
    """The result of a peer that is charged only its solver's own time."""

    value: object
    seconds: float


@dataclass(eq=False)
class Case:
    suite: str
    name: str
    peers: tuple[str, ...]
    build: Callable[[], Race]
    results: dict = field(default_factory=dict)
    seconds: dict = field(default_factory=dict)
    peak_bytes: int = 0

    @property
    def best_peer(self):
        return min(set(self.seconds) - {OURS}, key=self.seconds.get)

    @property
    def ratio(self):
        return self.seconds[self.best_peer] / self.seconds[OURS]


class MissingDataError(Exception):
    pass


def archive(name):
    path = Path(os.environ.get("FASTPR_DATA") or "no data folder") / f"{name}.npz"
    if not path.exists():
        raise MissingDataError(f"needs {name}.npz in the folder that DATA names")
    return np.load(path, allow_pickle=False)


@lru_cache(maxsize=2)
def load(name):
    """X in float64 and y, shuffled."""
    data = archive(name)
    if "indptr" in data:
        X = csr_array(
            (data["data"], data["indices"], data["indptr"]), tuple(data["shape"]), float
        )
    else:
        X = data["X"].astype(float)
    order = np.random.default_rng(0).permutation(X.shape[0])
    return X[order], data["y"][order].astype(int) if "y" in data else None


def views(name):
    """The columns of each view of a multi-view set."""
    data = archive(name)
    stops = np.cumsum(data["view_sizes"], dtype=int).tolist()
    spans = map(slice, [0, *stops[:-1]], stops, strict=True)
    return dict(zip(data["view_names"].tolist(), spans, strict=True))
