"""Each epoch's row, in three places: the terminal, `history.csv` and TensorBoard."""

import math
import pathlib
import tempfile
from collections.abc import Mapping, Sequence

from etils import epath

from maskpad_jax import jobs, run_folder
from maskpad_jax.config import TrainConfig
from maskpad_jax.io import storage, tables
from maskpad_jax.jobs import log
from maskpad_jax.training import schedule

_SHOWN = {
    "epoch": ("epoch", "d"),
    "loss": ("loss", ".4f"),
    "dev_acer": ("dev ACER", ".2%"),
    "dev_auc": ("dev AUC", ".4f"),
    "dev_log_loss": ("dev loss", ".4f"),
    "learning_rate": ("rate", ".1e"),
    "images_per_second": ("images/s", ".1f"),
    "input_wait": ("waiting", ".1%"),
}
COLUMNS = tuple(_SHOWN)


class Logbook:
    def __init__(self, folder: epath.Path, settings: TrainConfig) -> None:
        self._folder, self._settings, self._has_header = folder, settings, False

    def add(self, history: Sequence[Mapping[str, float]]) -> None:
        """Records the last row. Recording an epoch again, after a restart, replaces it."""
        row = history[-1]
        if not self._has_header:
            log.info("Epochs are compared on the probability score.")
            log.info("".join(f"{title:>10}" for title, _ in _SHOWN.values()))
            self._has_header = True
        is_best = schedule.best_epoch(self._settings, history) == row["epoch"]
        mark = "  best" if is_best and not self._settings.keep_last else ""
        log.info("".join(f"{row[name]:>10{style}}" for name, (_, style) in _SHOWN.items()) + mark)
        # A run that an earlier version began lacks the newer columns.
        columns = {name: [epoch.get(name, math.nan) for epoch in history] for name in COLUMNS}
        tables.write_table(self._folder / run_folder.HISTORY, columns)
        self._write_events(row)

    def _write_events(self, row: Mapping[str, float]) -> None:
        """A whole file for each epoch, because nothing can be appended to in a bucket."""
        with jobs.hiding("torch"):  # It would spend seconds on importing that, for an annotation.
            import tensorboardX

        with tempfile.TemporaryDirectory() as scratch:
            with tensorboardX.SummaryWriter(scratch) as writer:
                for name in COLUMNS[1:]:
                    writer.add_scalar(name, row[name], row["epoch"])
            events = next(pathlib.Path(scratch).iterdir()).read_bytes()
        storage.write_whole(
            self._folder / run_folder.TENSORBOARD / f"events.out.tfevents.{row['epoch']:06}", events
        )
