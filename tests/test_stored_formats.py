"""Files that version 0.1.0 wrote, from synthetic pictures. They must never be written again."""

import json
import shutil

import numpy as np
from etils import epath

import maskpad_jax
from maskpad_jax.data.records import Dataset
from maskpad_jax.model.model_file import Model
from maskpad_jax.training.checkpoints import Checkpoints
from tests import support

STORED = support.ROOT / "tests/stored"


def test_the_stored_model_gives_the_stored_scores_on_the_stored_dataset():
    dev = Dataset.open(STORED / "dataset").splits["dev"]
    scores = [
        p.score for p in maskpad_jax.load(STORED / "run").predict([dev[i] for i in range(len(dev))])
    ]
    assert dev.path.tolist() == [row["path"] for row in support.rows(STORED / "run/scores/dev.csv")]
    np.testing.assert_allclose(
        scores, support.column(STORED / "run/scores/dev.csv", "score"), atol=1e-5
    )


def test_the_stored_checkpoint_opens_whole(tmp_path):
    snapshot = Checkpoints(epath.Path(shutil.copytree(STORED / "run", tmp_path / "run"))).restore()
    assert [row["loss"] for row in snapshot.progress.history] == support.column(
        STORED / "run/history.csv", "loss"
    ).tolist()
    weights = Model.load(STORED / "run").weights
    np.testing.assert_equal(snapshot.best, weights)
    assert snapshot.state.weights.keys() == weights.keys()


def test_the_stored_score_file_gives_the_stored_metrics(maskpad):
    found = json.loads(maskpad("metrics", STORED / "run/scores/dev.csv", "--json")[1])
    stored = support.metrics(STORED / "run")
    assert (found["threshold"], found["dev"]["auc"]) == (stored["threshold"], stored["dev"]["auc"])
