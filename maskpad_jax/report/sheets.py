"""The report's figures that show faces. They go on a page of their own."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from maskpad_jax import labels
from maskpad_jax.data.augment import AUGMENTATIONS, Augment
from maskpad_jax.data.records import Split
from maskpad_jax.io import pictures
from maskpad_jax.io.pictures import Picture
from maskpad_jax.metrics.score_file import ScoreTable
from maskpad_jax.report.gradcam import Explainer
from maskpad_jax.report.page import DPI, Plot, styled

_TILE, _COLUMN, _ROW = 144, 150, 213  # in pixels


@styled
def _sheet(rows: Sequence[Sequence[tuple[str, Picture]]]) -> Figure:
    """Rows of pictures, each under its title. They are one image, which is far quicker to draw."""
    height, width = len(rows) * _ROW, max(map(len, rows)) * _COLUMN
    figure, image = Figure((width / DPI, height / DPI)), np.full((height, width, 3), 255, np.uint8)
    ax = figure.add_axes((0, 0, 1, 1))
    for r, row in enumerate(rows):
        for c, (title, picture) in enumerate(row):
            top, left = (r + 1) * _ROW - _TILE - 6, c * _COLUMN + 3
            image[top : top + _TILE, left : left + _TILE] = pictures.resize(picture, _TILE, _TILE)
            ax.text(left + _TILE / 2, top - 6, title, fontsize=7.5, ha="center")
    ax.imshow(image, interpolation="none")
    ax.set_axis_off()
    return figure


def spread_by_class(split: Split, count: int) -> dict[str, np.ndarray]:
    """Up to `count` evenly spaced rows of each class, among those with a face."""
    usable = split.status == labels.OK
    rows = {
        name: np.flatnonzero(usable & (split.label == name))
        for name in (*labels.live_first(split.label), "")
    }
    return {
        name: own[np.linspace(0, len(own) - 1, min(count, len(own))).astype(int)]
        for name, own in rows.items()
        if own.size
    }


def attention(explainer: Explainer, split: Split) -> Plot | None:
    rows = []
    for name, samples in spread_by_class(split, 3).items():
        row = []
        for crop in map(split.__getitem__, samples):
            target, overlays = explainer.overlays(crop, name or labels.LIVE)
            row.append((name or "unlabelled", crop))
            row += [(f"{stream}\nfor {target}", overlay) for stream, overlay in overlays.items()]
        rows.append(row)
    caption = (
        f"Where each stream finds evidence for a class, on {split.name} (the paper's Figure 6). "
        "Red is strongest; each map has its own scale. An unseen species is shown for the "
        "likeliest attack class."
    )
    return Plot("gradcam", "Grad-CAM", _sheet(rows), caption) if rows else None


def mistakes(split: Split, table: ScoreTable, threshold: float) -> Plot | None:
    def tile(row: int) -> tuple[str, Picture]:
        fate = "rejected" if table.is_live[row] else "accepted"
        return f"{table.label[row]}\n{fate} at {table.score[row]:.2f}", split[row]

    rows = [list(map(tile, worst)) for worst in table.worst_mistakes(threshold) if worst.size]
    caption = (
        f"Under each true label is its score; the threshold is {threshold:.2f}. They are in the "
        "order of the report's table, which names the files."
    )
    title = f"The worst mistakes on {split.name}"
    return Plot("mistakes", title, _sheet(rows), caption) if rows else None


def suspects(rows: Split, doubts: np.ndarray, caption: str) -> Plot:
    tiles = [
        (f"{i + 1}. {rows.label[i]}\ndoubt {doubt:.2f}", rows[i]) for i, doubt in enumerate(doubts)
    ]
    sheet = _sheet([tiles[start : start + 8] for start in range(0, len(tiles), 8)])
    return Plot("suspects", "Suspect labels", sheet, caption)


def augmented(train: Split, augment: Augment) -> Plot:
    rng = np.random.default_rng(0)
    used = {name: f for name, f in AUGMENTATIONS.items() if getattr(augment.probabilities, name)}
    crops = [train[rows[0]] for rows in spread_by_class(train, 1).values()][:3]
    alone = [(name.replace("_", "\n"), function(crops[0], rng)) for name, function in used.items()]
    rows = [[("original", crops[0]), *alone]]
    rows += [[("original", crop), *(("mixed", augment(crop, rng)) for _ in used)] for crop in crops]
    caption = "Each augmentation alone, and then mixed as in training (the paper's Figure 3)."
    return Plot("augmentation", "Augmentation", _sheet(rows), caption)
