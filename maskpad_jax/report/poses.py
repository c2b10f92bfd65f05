"""A rate over a grid of head poses, as a table and as a heat map."""

import dataclasses

import numpy as np

from maskpad_jax.files.grids import Grid, percent
from maskpad_jax.report.page import Plot, panels, styled


@dataclasses.dataclass(frozen=True)
class PoseGrid:
    yaws: list[int]  # from left to right
    pitches: list[int]  # from top to bottom
    rates: list[list[float | None]]  # None where there are no samples

    @classmethod
    def of(cls, yaw: np.ndarray, pitch: np.ndarray, values: np.ndarray) -> "PoseGrid":
        """The mean in each cell of the values that are not NaN."""
        yaws, pitches = np.unique(yaw).tolist(), np.unique(pitch)[::-1].tolist()
        cells = [
            [values[(yaw == y) & (pitch == p) & ~np.isnan(values)] for y in yaws] for p in pitches
        ]
        return cls(
            yaws, pitches, [[float(c.mean()) if c.size else None for c in row] for row in cells]
        )

    def table(self, title: str, caption: str = "") -> Grid:
        rows = [
            [f"{p}°", *map(percent, row)] for p, row in zip(self.pitches, self.rates, strict=True)
        ]
        return Grid(title, ["pitch \\ yaw", *(f"{yaw}°" for yaw in self.yaws)], rows, caption)

    @styled
    def heat_map(self, name: str, title: str, colours: str = "Blues") -> Plot:
        figure, ((ax,),) = panels(1, 1, 7, 0.9 + 0.7 * len(self.pitches))
        shares = 100 * np.array(self.rates, float)
        ax.imshow(shares, cmap=colours, vmin=0, vmax=100, aspect="auto")
        for (row, column), share in np.ndenumerate(shares):
            text = "-" if np.isnan(share) else f"{share:.1f}"
            ax.text(
                column,
                row,
                text,
                ha="center",
                va="center",
                color="white" if share > 60 else "black",
            )
        ax.set_xticks(range(len(self.yaws)), [f"{yaw}°" for yaw in self.yaws])
        ax.set_yticks(range(len(self.pitches)), [f"{pitch}°" for pitch in self.pitches])
        ax.set(xlabel="yaw", ylabel="pitch")
        return Plot(name, title, figure)
