"""What every neighbour search starts with."""

from numbers import Integral
from typing import Any

from fastpr._engine.foreign import Foreign
from fastpr._engine.index import Index
from fastpr._engine.metrics import find_metric
from fastpr._engine.rows import Checked


def check_k(k: int, n_rows: int, skip_self: bool, name: str = "k") -> None:
    if not isinstance(k, (int, Integral)) or isinstance(k, bool) or k < 1:
        raise ValueError(f"{name} must be a positive integer, got {k!r}.")
    if k > n_rows - skip_self:
        rows = f"{n_rows - 1} other rows" if skip_self else f"{n_rows} rows"
        raise ValueError(f"{name}={k} exceeds the {rows} to search (n_samples={n_rows}).")


def make_index(name: Any, params: dict[str, Any], rows: Checked) -> Index | Foreign:
    metric = find_metric(name, params)
    return Foreign(name, params, rows) if metric is None else Index(metric, rows)
