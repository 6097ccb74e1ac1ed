"""Figures for fitted models. Each function takes and returns Matplotlib axes.

Needs the ``plot`` extra.
"""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from sklearn.utils.validation import check_is_fitted

from fastpr._engine.rows import check_rows, is_sparse

__all__ = ["cv_curve", "decision_regions", "importances", "weight_path"]

MAX_LABEL = 40  # characters
GREY = "0.72"


def _axes(ax: Axes | None) -> Axes:
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _label(name: Any) -> str:
    text = str(name)
    return text if len(text) <= MAX_LABEL else f"{text[: MAX_LABEL - 13]}…{text[-12:]}"


def _legend(ax: Axes, handles: Sequence, names: Sequence, **options: Any) -> None:
    """Names are shown as typed: a leading underscore or a dollar sign means nothing."""
    legend = ax.legend(
        handles, [" "] * len(handles), fontsize="small", frameon=False, **options
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=_label(name), parse_math=False)


def _beside() -> dict[str, Any]:
    return {"loc": "upper left", "bbox_to_anchor": (1, 1)}


def weight_path(models: Sequence, *, ax: Axes | None = None, top: int = 10) -> Axes:
    """Draw each kernel's weight against `mu`.

    Parameters
    ----------
    models : list of estimators
        As `selectivity_path` returns them. The axis is logarithmic, so ``mu = 0`` is left out.
    ax : Axes, optional
    top : int, default=10
        So many of the kernels that last longest are named and coloured; the rest are grey.
    """
    if hasattr(models, "fit"):
        raise TypeError("weight_path needs the list of models that selectivity_path returns.")
    models = sorted((model for model in models if model.mu_ > 0), key=lambda model: model.mu_)
    if not models:
        raise ValueError("The path needs a model with mu > 0.")
    ax, mus = _axes(ax), np.array([model.mu_ for model in models])
    weights = np.array([model.kernel_weights_ for model in models]).T
    shares = weights / np.maximum(weights.sum(axis=0), 1e-300)
    order = np.argsort(-shares.sum(axis=1), kind="stable")
    named, others = order[:top], order[top:][weights[order[top:]].any(axis=1)]
    curves = np.stack(np.broadcast_arrays(mus, weights[others]), axis=-1)
    opacity = float(np.clip(30 / max(len(others), 1), 0.08, 1))
    ax.add_collection(LineCollection(list(curves), colors=GREY, linewidths=0.7, alpha=opacity))
    handles = [ax.plot(mus, weights[kernel], marker=".")[0] for kernel in named]
    names = models[0].kernel_names_
    names = [names[kernel] for kernel in named]
    if len(order) > top:
        handles += ax.plot([], [], color=GREY)
        names.append(f"{len(order) - top:,} others")
    _legend(ax, handles, names, **_beside())
    ax.set(xscale="log", xlabel="selectivity mu", ylabel="kernel weight")
    # Weights span decades, and the SKM's reach zero.
    heaviest = weights.max(axis=0)
    ax.set_yscale(
        "symlog", linthresh=10 ** np.floor(np.log10(heaviest[heaviest > 0].min(initial=1)) - 1)
    )
    ax.set_ylim(0, 1.3 * (heaviest.max() or 1))
    return ax


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated score against `mu`, for the run of the grid that won.

    The band is one standard deviation over the folds. Other values of `C` are in grey.

    Parameters
    ----------
    model : SupportKernelMachineCV or RelevanceKernelMachineCV
    ax : Axes, optional
    """
    if not hasattr(model, "cv"):
        raise TypeError(
            "cv_curve needs a SupportKernelMachineCV or a RelevanceKernelMachineCV."
        )
    check_is_fitted(model, "cv_results_")
    ax, results = _axes(ax), model.cv_results_
    mus, series = results["param_mu"], results["series"]
    means, spread = results["mean_test_score"], results["std_test_score"]
    won, entries = series[model.best_index_], {}
    for run in np.unique(series[series != won]):
        shown = (series == run) & (mus > 0)
        (entries["other C"],) = ax.plot(mus[shown], means[shown], color=GREY, linewidth=1)
    shown = (series == won) & (mus > 0)
    low, high = (means - spread)[shown], (means + spread)[shown]
    ax.fill_between(mus[shown], low, high, color="C0", alpha=0.2, linewidth=0)
    (entries["mean ± sd over folds"],) = ax.plot(mus[shown], means[shown], "C0.-")
    if np.any(mus == 0):
        entries["mu = 0 (best C)"] = ax.axhline(
            means[mus == 0].max(), color="0.2", linestyle="--", linewidth=1
        )
    chosen = [[model.mu_], [model.best_score_]] if model.mu_ else [[], []]
    (entries[f"chosen: mu = {model.mu_:.3g}, C = {model.C_:.3g}"],) = ax.plot(*chosen, "C3o")
    _legend(ax, list(entries.values()), list(entries), loc="lower left")
    score = "score" if callable(model.scoring) else model.scoring or "accuracy"
    ax.set(xscale="log", xlabel="selectivity mu", ylabel=f"cross-validated {score}")
    return ax


def importances(model: Any, *, ax: Axes | None = None, top: int = 15) -> Axes:
    """Draw the modalities' importances and, for a CV estimator, how often folds kept each.

    Parameters
    ----------
    model : a fitted selective machine
    ax : Axes, optional
    top : int, default=15
        The most bars; a last line gives the sum of the others.
    """
    shares, frequency = model.modality_importances_, getattr(model, "selection_frequency_", {})
    ranked = sorted(shares, key=lambda name: (-shares[name], -frequency.get(name, 0)))
    ax, (names, rest) = _axes(ax), (ranked[:top], ranked[top:])
    widths, labels = [shares[name] for name in names], [_label(name) for name in names]
    notes = [f"kept in {frequency[name]:.0%} of folds" if frequency else "" for name in names]
    notes = [
        note if width else "; ".join(filter(None, ["dropped", note]))
        for width, note in zip(widths, notes, strict=True)
    ]
    if rest:  # a bar for their sum could dwarf the others
        together = sum(shares[name] for name in rest)
        widths.append(0)
        labels.append(f"{len(rest):,} others")
        notes.append(f"{together:.1%} together" if together else "dropped")
    bars = ax.barh(range(len(widths)), widths)
    size = min(10, 50 * ax.bbox.height / ax.figure.dpi / len(widths))  # points, to fit a bar
    ax.bar_label(bars, notes, padding=3, fontsize=0.85 * size, color="0.3")
    ax.set_yticks(range(len(widths)), labels, parse_math=False, fontsize=size)
    ax.set(xlabel="share of the decision function", xlim=(0, 1.5 * (max(widths) or 1)))
    ax.set_ylim(len(widths) - 0.4, -0.6)
    return ax


def decision_regions(
    classifier: Any, X: Any, y: Any = None, *, ax: Axes | None = None, resolution: int = 400
) -> Axes:
    """Colour the plane by the predicted class, and mark templates or support vectors.

    Parameters
    ----------
    classifier : any fitted classifier on two columns
    X : array-like of shape (n_samples, 2)
        The points to draw, which also set the limits.
    y : array-like of shape (n_samples,), optional
        The points' classes; by default the predicted ones.
    ax : Axes, optional
    resolution : int, default=400
        Pixels along each axis.
    """
    points = check_rows(X).matrix
    if points.shape[1] != 2:
        raise ValueError(f"Decision regions need 2 columns, but X has {points.shape[1]}.")
    points = points.toarray() if is_sparse(points) else points
    ax, classes = _axes(ax), np.asarray(classifier.classes_)
    templates = getattr(classifier, "centroids_", points[:0])
    low, high = (f(np.vstack([points, templates]), axis=0) for f in (np.min, np.max))
    margin = np.where(high > low, (high - low) / 20, 1)
    axes = np.linspace(low - margin, high + margin, resolution).T
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    if hasattr(X, "columns"):
        ax.set_xlabel(_label(X.columns[0]), parse_math=False)
        ax.set_ylabel(_label(X.columns[1]), parse_math=False)
        grid = type(X)(dict(zip(X.columns, grid.T, strict=True)))

    palette = (
        plt.get_cmap("tab10") if len(classes) <= 10 else plt.get_cmap("turbo", len(classes))
    )
    colours = palette(np.arange(len(classes)))
    predicted = np.asarray(classifier.predict(grid))
    ax.imshow(
        (predicted[:, None] == classes).argmax(axis=1).reshape(resolution, resolution),
        cmap=ListedColormap(0.25 * colours + 0.75),
        vmin=-0.5,
        vmax=len(classes) - 0.5,
        extent=(axes[0, 0], axes[0, -1], axes[1, 0], axes[1, -1]),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
    )
    labels = np.asarray(classifier.predict(X) if y is None else y).reshape(-1)
    dots = [
        _scatter(ax, points[labels == c], s=10, color=colour)
        for c, colour in zip(classes, colours, strict=True)
    ]
    entries = list(zip(dots, classes, strict=True)) if len(classes) <= 12 else []
    if len(templates):
        stars = _scatter(ax, templates, s=130, c="white", marker="*", edgecolors="black")
        entries.append((stars, "templates"))
    if len(support := _support_vectors(classifier, points)):
        rings = _scatter(ax, support, s=40, c="none", edgecolors="black", linewidths=0.6)
        entries.append((rings, "support vectors"))
    if entries:
        _legend(ax, *zip(*entries, strict=True), **_beside())
    return ax


def _scatter(ax: Axes, points: np.ndarray, **style: Any) -> Any:
    return ax.scatter(points[:, 0], points[:, 1], **style)


def _support_vectors(classifier: Any, points: np.ndarray) -> np.ndarray:
    support: Any = getattr(classifier, "support_vectors_", points[:0])
    return support.toarray() if is_sparse(support) else support
