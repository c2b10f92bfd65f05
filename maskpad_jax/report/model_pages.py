"""Writing `report.html` for a model, and `faces.html` beside it.

The datasets' licences forbid passing faces on, and reports get passed on. So all that shows a
face is in `faces.html` and `faces/`, and the report only links to it.
"""

import dataclasses

import numpy as np
from etils import epath

from maskpad_jax import labels, run_folder
from maskpad_jax.data.augment import Augment
from maskpad_jax.data.records import Dataset, Split
from maskpad_jax.inference.jax_scorer import FeatureMemo
from maskpad_jax.inference.loading import scorer_for
from maskpad_jax.inference.onnx_model import OnnxModel
from maskpad_jax.inference.results import Results
from maskpad_jax.inference.scorer import Scorer
from maskpad_jax.io import tables
from maskpad_jax.metrics import suspects
from maskpad_jax.model.model_file import Model
from maskpad_jax.report import plots, sheets
from maskpad_jax.report.gradcam import Explainer
from maskpad_jax.report.page import Page, Plot
from maskpad_jax.report.scores_page import deciding_split, scores_page

TSNE_SAMPLES = 512
CHECKED_LABELS, SHOWN_SUSPECTS = 1024, 24


def publish(
    folder: epath.Path,
    model: Model,
    dataset: Dataset,
    results: Results,
    memo: FeatureMemo | None = None,
) -> None:
    """If `folder` is a run's, the pages also show its training, labels and augmentation."""
    name, table = deciding_split(results.scores)
    split = dataset.splits[name]
    scorer = scorer_for(model, memo=memo)
    figures, faces = [], [sheets.mistakes(split, table, results.metrics.threshold)]
    if not isinstance(model, OnnxModel):  # An export gives neither features nor gradients.
        figures.append(_feature_map(scorer, split))
        faces.insert(0, sheets.attention(Explainer(model), split))
    if results.metrics.best_epoch:
        history = tables.read_table(folder / run_folder.HISTORY, ["epoch"])
        figures.append(plots.training_curves(history, results.metrics.best_epoch))
        augment = Augment(run_folder.RunRecord.read(folder / run_folder.CONFIG).config.augment)
        faces += [
            _suspects(scorer, dataset, folder),
            sheets.augmented(dataset.splits["train"], augment),
        ]
    title = f"{folder.name}, on {dataset.title}"
    warning = "This page shows faces from the dataset. Check its licence before you pass it on."
    back = {"Back to the report": run_folder.REPORT}
    page = Page(title, "Faces", [warning], list(filter(None, faces)), back)
    page.write(folder / run_folder.FACES, folder / "faces")
    links = {"Grad-CAM and all else that shows a face, on a page of its own": run_folder.FACES}
    page = scores_page(title, results.scores, results.metrics, figures)
    dataclasses.replace(page, links=links).write_as_report(folder)


def publish_run(folder: epath.Path, dataset: Dataset, memo: FeatureMemo | None = None) -> Results:
    """The report of a finished run, from the files in its folder and its dataset."""
    publish(folder, Model.load(folder), dataset, results := Results.read(folder), memo)
    return results


def _features(scorer: Scorer, rows: Split) -> np.ndarray:
    """What the deciding head sees. Whole batches, because each other size would be compiled."""
    size = scorer.batch_size
    batches = np.resize(np.arange(len(rows)), (-(-len(rows) // size), size))
    found = [scorer.score(np.stack([rows[row] for row in batch])).features for batch in batches]
    return np.concatenate(found)[: len(rows)]


def _spread(split: Split, count: int) -> Split | None:
    """At most `count` rows with a face. A rare class leaves its share to the others."""
    sizes = np.unique(split.label[split.status == labels.OK], return_counts=True)[1]
    each = max((n for n in range(1, count + 1) if np.minimum(sizes, n).sum() <= count), default=1)
    by_class = sheets.spread_by_class(split, each)
    return split.take(np.concatenate(list(by_class.values()))) if by_class else None


def _feature_map(scorer: Scorer, split: Split) -> Plot | None:
    rows = _spread(split, TSNE_SAMPLES)
    return plots.feature_map(split.name, _features(scorer, rows), rows.label) if rows else None


def _suspects(scorer: Scorer, dataset: Dataset, folder: epath.Path) -> Plot | None:
    """Also writes them all, the most doubted first, as a CSV."""
    known = dataset.rows("train", "dev")
    if not (rows := _spread(known, CHECKED_LABELS)):
        return None
    doubts = suspects.doubts(_features(scorer, rows), rows.label == labels.LIVE, rows.people())
    order = np.argsort(-doubts, kind="stable")[: np.isfinite(doubts).sum()]
    rows, doubts = rows.take(order), doubts[order]
    columns = {"path": rows.path, "label": rows.label, "doubt": doubts} | rows.fields
    tables.write_table(folder / run_folder.SUSPECTS, {k: v.tolist() for k, v in columns.items()})
    caption = (
        f"The labels that are most doubted, of {len(rows):,} checked among {len(known):,} in train "
        "and dev. Doubt is 0 for a typical live face or attack with that label, and 1 for the "
        f"other kind, so only those over 0.5 look wrong: {(doubts > 0.5).sum():,} here. "
        "It is from a head that was fitted without that person. "
        f"{run_folder.SUSPECTS} names the files, in order."
    )
    return sheets.suspects(rows, doubts[:SHOWN_SUSPECTS], caption) if len(rows) else None
