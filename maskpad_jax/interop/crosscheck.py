"""Holding the JAX model against a reference, number by number."""

import dataclasses
from typing import NamedTuple

import numpy as np

from maskpad_jax.interop.traces import GRADIENT, STATISTIC, Batches, Trace
from maskpad_jax.io import pictures
from maskpad_jax.text_tables import Table

# The relative error allowed in values, and in gradients. In a narrow precision, rounding changes
# which pixel wins a pooling window now and then, and each such change moves a gradient by a jump.
# Those of bfloat16 are twice the worst that was measured: see docs/pytorch.md.
TOLERANCES = {"float64": (1e-9, 1e-9), "float32": (1e-4, 5e-2), "bfloat16": (0.15, 2.0)}
TIMES_REFERENCES_ERROR = 10
PYTORCH, JAX_ON_CPU = "PyTorch", "JAX on the CPU"


class Row(NamedTuple):
    quantity: str
    layer: str
    error: float
    reference_error: float | None  # its error in the same precision, against its own float64
    tolerance: float

    @property
    def agrees(self) -> bool:
        return self.error <= self.tolerance


@dataclasses.dataclass(frozen=True)
class Check:
    title: str
    rows: list[Row]
    rule: str
    reference: str

    @classmethod
    def of(
        cls,
        title: str,
        precision: str,
        ours: Trace,
        exact: Trace,
        narrow: Trace | None = None,
        reference: str = PYTORCH,
    ) -> "Check":
        """Compares with the reference's float64 trace. `narrow` is its trace in our precision."""
        for_values, for_gradients = TOLERANCES[precision]
        rule = f"Tolerance: {for_values:g}"
        if for_gradients != for_values:
            rule += f", and {for_gradients:g} for gradients"
        if narrow:
            rule += f". Gradients and statistics may have {TIMES_REFERENCES_ERROR} times the "
            rule += "reference's own error"
        rows = []
        for key, value in ours.items():
            theirs = relative_error(narrow[key], exact[key]) if narrow else None
            tolerance = for_gradients if key[0] == GRADIENT else for_values
            # A central difference has a mean near 0, of which any rounding is a large share.
            if key[0] in (GRADIENT, STATISTIC):
                tolerance = max(tolerance, TIMES_REFERENCES_ERROR * (theirs or 0))
            rows.append(Row(*key, relative_error(value, exact[key]), theirs, tolerance))
        return cls(title, rows, f"{rule}.", reference)

    @property
    def first_failure(self) -> str | None:
        return next((f"{row.layer} ({row.quantity})" for row in self.rows if not row.agrees), None)

    def table(self) -> Table:
        """A line for each layer, with its worst tensor's error for each quantity."""
        cells: dict[str, dict[str, Row]] = {}
        for row in sorted(self.rows, key=lambda row: (not row.agrees, row.error)):
            cells.setdefault(".".join(row.layer.split(".")[:2]), {})[row.quantity] = row
        layers = dict.fromkeys(".".join(row.layer.split(".")[:2]) for row in self.rows)
        quantities = list(dict.fromkeys(row.quantity for row in self.rows))
        lines = [
            [layer, *(_cell(cells[layer].get(quantity)) for quantity in quantities)]
            for layer in layers
        ]
        caption = (
            "Errors are |ours - exact| / |exact| in the 2-norm, "
            f"where exact is {self.reference} in float64."
        )
        if self.rows[0].reference_error is not None:
            caption += "\nThe reference's own error in this precision is in brackets."
        return Table(self.title, ["layer", *quantities], lines, f"{caption}\n{self.rule}")


def _cell(row: Row | None) -> str:
    if row is None:
        return ""
    theirs = "" if row.reference_error is None else f" ({row.reference_error:.0e})"
    return f"{'' if row.agrees else 'FAILS '}{row.error:.1e}{theirs}"


def relative_error(value: np.ndarray, exact: np.ndarray) -> float:
    return float(np.linalg.norm(value.astype(float) - exact) / (np.linalg.norm(exact) or 1))


def random_batches(count: int, batch_size: int, size: int, classes: int) -> Batches:
    """Smooth shapes under fine noise, so that the input has structure at more than one scale."""
    rng = np.random.default_rng(0)

    def crop() -> np.ndarray:
        shapes = pictures.resize(rng.integers(0, 192, (6, 6, 3), np.uint8), size, size)
        return shapes + rng.integers(0, 64, shapes.shape, np.uint8)

    return [
        (np.stack([crop() for _ in range(batch_size)]), rng.permutation(batch_size) % classes)
        for _ in range(count)
    ]
