"""A model's results on a dataset, and the files that they are written to."""

import dataclasses

import numpy as np
from etils import epath

from maskpad_jax import labels, run_folder
from maskpad_jax.data import cautions
from maskpad_jax.data.records import Dataset, Split
from maskpad_jax.decision import Limits, Thresholds
from maskpad_jax.faces.crops import Preprocessing
from maskpad_jax.inference.jax_scorer import FeatureMemo
from maskpad_jax.inference.loading import scorer_for
from maskpad_jax.inference.split_scores import score_split
from maskpad_jax.io import storage
from maskpad_jax.metrics import summary
from maskpad_jax.metrics.calibration import OperatingPoint
from maskpad_jax.metrics.schema import Metrics
from maskpad_jax.metrics.score_file import ScoreTable, text_column
from maskpad_jax.model import devices
from maskpad_jax.model.model_file import Model
from maskpad_jax.model.ops.kernels import Compute

FILES = (run_folder.METRICS, run_folder.SUBMISSION, *run_folder.SCORES.values())
_CHALLENGE = "hifimask/challenge"
_CHALLENGE_NOTE = (
    "The paper's ACER of 3.15% is on the challenge's test split, which has no labels here, so "
    f"do not compare dev's with it. {run_folder.SUBMISSION} has the scores in the challenge's "
    "format. Protocol p3 of the full release gives the nearest figure."
)
_NO_BOXES_NOTE = (
    "Version 0.1.0 built this dataset, without its faces' sizes and framing. So the rates as "
    "deployed count faces that `predict` calls undecided. `evaluate` with a data.root does not."
)


@dataclasses.dataclass(frozen=True)
class Results:
    scores: dict[str, ScoreTable]
    metrics: Metrics

    @classmethod
    def measure(
        cls,
        model: Model,
        compute: Compute,
        dataset: Dataset,
        at: OperatingPoint | Thresholds,
        memo: FeatureMemo | None = None,
    ) -> "Results":
        """Scores dev and test."""
        scorer = scorer_for(model, compute, devices.data_mesh(), memo)
        scores = {
            name: _judged(score_split(scorer, split, model.score), split, model)
            for name, split in dataset.splits.items()
            if name != "train"
        }
        notes = cautions.of(dataset) + [_CHALLENGE_NOTE] * (dataset.name == _CHALLENGE)
        notes += [_NO_BOXES_NOTE] * (dataset.folder.name == "1.0.0")
        metrics = summary.summarise(scores, at, notes)
        metrics.score, metrics.dataset = model.score, dataset.name
        return cls(scores, metrics)

    @property
    def thresholds(self) -> Thresholds:
        """Those that the metrics applied."""
        found = [split.videos.threshold for split in self.metrics.splits.values() if split.videos]
        frame = self.metrics.threshold
        return Thresholds(frame, next((own for own in found if own is not None), frame))

    @classmethod
    def read(cls, folder: epath.Path) -> "Results":
        files = {name: folder / file for name, file in run_folder.SCORES.items()}
        scores = {name: ScoreTable.read(file) for name, file in files.items() if file.exists()}
        return cls(scores, read_metrics(folder))

    def write(self, folder: epath.Path) -> None:
        """`metrics.json` comes last, so that it marks a whole set of results."""
        for earlier in FILES:
            (folder / earlier).unlink(missing_ok=True)
        for name, table in self.scores.items():
            table.write(folder / run_folder.SCORES[name])
        if self.metrics.dataset == _CHALLENGE:
            storage.write_whole(folder / run_folder.SUBMISSION, self._submission())
        storage.write_json(folder / run_folder.METRICS, self.metrics.as_json())

    def _submission(self) -> str:
        """The challenge's format: all of val, then all of test, in list order."""
        return "".join(
            f"{path} {score!r}\n"
            for table in self.scores.values()
            for path, score in zip(table.path, table.score.tolist(), strict=True)
        )


def read_metrics(folder: epath.Path) -> Metrics:
    advice = "The command that made this folder writes it again."
    return storage.read_json(folder / run_folder.METRICS, Metrics, advice)


def limits_met(dataset: Dataset, crop: Preprocessing, *splits: str) -> Limits | None:
    """The limits that fit these splits' live faces, if the dataset has their boxes."""
    met = []
    for split in (dataset.splits[name] for name in splits):
        live = split.take((split.label == labels.LIVE) & np.isfinite(split.box[:, 0]))
        # Source by source, so that all of a small one is not taken for outliers.
        parts = [live.take(live.field("source") == name) for name in dataset.sources] or [live]
        met += [_measure(part, crop) for part in parts if len(part)]
    full_size = crop.image_size / (1 if crop.detector == "none" else crop.crop_scale)
    return Limits.fitted(met, full_size) if met else None


def _measure(split: Split, crop: Preprocessing) -> tuple[np.ndarray, ...]:
    """Each face's size, framing and colour. Without a detector, a source's framing is unknown."""
    sizes, framings = crop.measure(split.box, split.picture_size)
    return sizes, np.where(split.is_precropped, np.nan, framings), split.colour


def _judged(table: ScoreTable, split: Split, model: Model) -> ScoreTable:
    """Marks the faces that are outside the model's limits, as `predict` does."""
    measures = (values.tolist() for values in _measure(split, model.preprocessing))
    problem = text_column(list(map(model.limits_in_force().problem, *measures)))
    status = np.where(problem == "", split.status, labels.UNDECIDED)
    problem = np.where(problem == "", split.problem, problem)
    return dataclasses.replace(table, status=status, fields=table.fields | {"problem": problem})
