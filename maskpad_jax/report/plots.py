"""The report's figures that show no face."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.colors import hsv_to_rgb
from scipy.special import ndtri

from maskpad_jax import labels
from maskpad_jax.io.tables import Columns
from maskpad_jax.metrics import rates
from maskpad_jax.metrics.poses import PoseGrid
from maskpad_jax.metrics.score_file import ScoreTable
from maskpad_jax.report.page import Plot, panels, styled

_DET_TICKS = np.array([0.1, 1, 5, 20, 50, 80])
_ATTACK_COLOURS = (
    "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555", "#8c1d18",
    "#7b3294", "#a6d854", "#8c6d31", "#f0e442", "#e7298a", "#1b5e20",
)  # fmt: skip


def class_colours(names: Any) -> dict[str, Any]:
    """Live is blue, and no species ever is."""
    live, *species = labels.live_first(names)
    colours: Any = _ATTACK_COLOURS
    if len(species) > len(colours):
        colours = hsv_to_rgb([(hue % 1, 0.8, 0.8) for hue in np.linspace(0.78, 1.42, len(species))])
    return {live: "C0", **dict(zip(species, colours, strict=False)), "": "lightgrey"}


@styled
def training_curves(history: Columns, best_epoch: int) -> Plot:
    figure, (axes,) = panels(1, 4, height=2.5)
    titles = {
        "loss": "Training loss",
        "dev_acer": "Dev ACER %",
        "dev_log_loss": "Dev log-loss",
        "learning_rate": "Learning rate x 1000",
    }
    scales = {"dev_acer": 100, "learning_rate": 1000}
    for ax, (column, title) in zip(axes, titles.items(), strict=True):
        ax.plot(
            np.array(history["epoch"], int),
            np.array(history[column], float) * scales.get(column, 1),
            marker=".",
            clip_on=False,
        )
        ax.axvline(best_epoch, color="grey", linestyle=":")
        ax.set(title=title, xlabel="epoch", ylim=(0, 1.05 * ax.get_ylim()[1]))
        ax.locator_params("x", integer=True, nbins=5)
    return Plot(
        "training", "Training", figure, f"The dotted line marks the kept epoch, {best_epoch}."
    )


@styled
def error_curves(scores: Mapping[str, ScoreTable], threshold: float) -> Plot | None:
    curves = {name: c for name, t in scores.items() if (c := rates.curve(t.score, t.is_live))}
    if not curves:
        return None
    figure, ((det, roc),) = panels(1, 2, height=4)

    def deviates(*shares: Any) -> Any:
        return ndtri(np.clip(shares, 5e-4, 0.9))

    for name, curve in curves.items():
        apcer, bpcer = curve.rates_at(np.unique(np.r_[curve.attacks, curve.lives, np.inf]))
        at_apcer, at_bpcer = curve.rates_at(threshold)
        (line,) = det.plot(*deviates(apcer, bpcer), label=name)
        det.plot(*deviates(at_apcer, at_bpcer), "o", color=line.get_color())
        roc.plot(100 * apcer, 100 * (1 - bpcer), label=f"{name}, AUC {curve.auc:.4f}")
        roc.plot(100 * at_apcer, 100 * (1 - at_bpcer), "o", color=line.get_color())
    for axis in (det.xaxis, det.yaxis):
        axis.set_ticks(ndtri(_DET_TICKS / 100), [f"{tick:g}" for tick in _DET_TICKS])
    limits = deviates(0, 1) + np.array([-0.1, -0.02])
    det.set(title="DET", xlabel="APCER %", ylabel="BPCER %", xlim=limits, ylim=limits)
    roc.set(title="ROC", xlabel="APCER %", ylabel="100 - BPCER %")
    for ax, corner in ((det, "upper right"), (roc, "lower right")):
        ax.grid(alpha=0.3)
        ax.legend(loc=corner)
    caption = "Dots mark the threshold. On the DET plot, rates under 0.05% lie along the edges."
    return Plot("det_roc", "DET and ROC", figure, caption)


@styled
def distributions(
    split: str, table: ScoreTable, columns: Mapping[str, tuple[np.ndarray, float | None]]
) -> Plot:
    """A histogram by class for each of `columns`: a title, and its scores and threshold."""
    figure, (axes,) = panels(1, len(columns), 4.5 * len(columns) + 1.5 * (len(columns) == 1))
    for ax, (title, (scores, threshold)) in zip(axes, columns.items(), strict=True):
        bins = np.histogram_bin_edges(
            np.r_[scores, 0, 1] if 0 <= scores.min() <= scores.max() <= 1 else scores, 50
        )
        for name, colour in class_colours(table.label).items():
            if (own := scores[table.label == name]).size:
                ax.hist(
                    own,
                    bins,
                    alpha=0.55,
                    color=colour,
                    histtype="stepfilled",
                    label=name or "unlabelled",
                )
        if threshold is not None:
            ax.axvline(threshold, color="black", linestyle="--", linewidth=1, label="threshold")
        ax.set(title=title, xlabel="score", ylabel="samples")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper")
    return Plot(f"scores_{split}", f"Scores on {split}", figure)


@styled
def feature_map(
    split: str, features: Float[np.ndarray, "samples features"], names: np.ndarray
) -> Plot | None:
    from sklearn.manifold import TSNE  # a second to import, which a report of scores alone saves

    if len(np.unique(features, axis=0)) < 5:
        return None
    points = TSNE(
        perplexity=min(30, (len(features) - 1) / 3), max_iter=500, random_state=0
    ).fit_transform(features)
    figure, ((ax,),) = panels(1, 1, 6, 4.2)
    for name, colour in class_colours(names).items():
        if (own := points[names == name]).size:
            ax.scatter(
                *own.T, s=10, color=colour, alpha=0.8, linewidths=0, label=name or "unlabelled"
            )
    ax.set_axis_off()
    figure.legend(loc="outside right upper", markerscale=2)
    caption = f"t-SNE of what the deciding head sees, for {len(features):,} samples of {split}."
    return Plot("tsne", "Features", figure, caption)


@styled
def heat_map(grid: PoseGrid, name: str, title: str, colours: str = "Blues") -> Plot:
    figure, ((ax,),) = panels(1, 1, 7, 0.9 + 0.7 * len(grid.pitches))
    shares = 100 * np.array(grid.rates, float)
    ax.imshow(shares, cmap=colours, vmin=0, vmax=100, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        text = "-" if np.isnan(share) else f"{share:.1f}"
        ax.text(
            column, row, text, ha="center", va="center", color="white" if share > 60 else "black"
        )
    ax.set_xticks(range(len(grid.yaws)), [f"{yaw}°" for yaw in grid.yaws])
    ax.set_yticks(range(len(grid.pitches)), [f"{pitch}°" for pitch in grid.pitches])
    ax.set(xlabel="yaw", ylabel="pitch")
    return Plot(name, title, figure)
