"""`pretrained.py` from built data to a finished model, against the same recipe in PyTorch.

Each side is a whole new process, and sends each draw and each dev and test crop through the
backbone once. Neither draws a report.
"""

import pathlib
import tempfile
from typing import Any

import numpy as np

from benchmarks import commands

_PICTURES, _SPLITS, _BATCH = 1000, ("train", "dev", "test"), 4
_OURS = (
    "import maskpad_jax.cli.process as p; p.configure(); "
    "from benchmarks.recipe import settings; from maskpad_jax.workflows.train import train; "
    "train(settings('{precision}'), '{workdir}', report=False)"
)


def settings(precision: str = "auto") -> Any:
    from maskpad_jax import config_files

    data = {"root": "photos", "detector": "none"}
    return config_files.load("pretrained").updated({"data": data, "model.precision": precision})


def measure(precisions: list[str]) -> None:
    print(f"\n{'the pretrained recipe':32}{'seconds':>9}{'x ours':>8}{'peak MB':>9}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(scratch)
        commands.timed("import benchmarks.recipe as r; r.write_inputs()", folder)
        for precision in precisions:
            ours = commands.timed(_OURS.format(precision=precision, workdir=precision), folder)
            theirs = commands.timed(f"import benchmarks.recipe as r; r.peer('{precision}')", folder)
            for name, (seconds, peak) in {"maskpad": ours, "PyTorch, transformers": theirs}.items():
                title = f"{name}, {precision}"
                print(f"{title:32}{seconds:9.1f}{seconds / ours[0]:8.2f}{peak:9.0f}", flush=True)


def write_inputs() -> None:
    """Builds the dataset, and gives the peer the same crops as plain arrays."""
    from benchmarks import samples
    from maskpad_jax import pretrained
    from maskpad_jax.data import selection
    from maskpad_jax.labels import LIVE

    pretrained.DINOV2_SMALL.tensors()  # so that neither side is timed on the download
    samples.photos(pathlib.Path("photos"), _PICTURES)
    for name, split in selection.prepare(settings().data)[0].splits.items():
        crops = np.stack([split[row] for row in range(len(split))])
        np.savez(name, crops=crops, is_attack=split.label != LIVE)


def peer(precision: str) -> None:
    import torch

    from benchmarks import peers
    from maskpad_jax.data import camera
    from maskpad_jax.data.augment import Augment
    from maskpad_jax.interop import reference

    config, rng = settings(), np.random.default_rng(0)
    recipe, augment = config.train, Augment(config.augment)
    train, dev, test = (dict(np.load(f"{name}.npz")) for name in _SPLITS)
    device, dtype = "cuda" if torch.cuda.is_available() else "cpu", getattr(torch, precision)
    backbone = peers.dinov2(published=True).eval().to(device, dtype)

    def features(crops: Any) -> Any:
        scaling = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
        with torch.no_grad():
            batches = torch.from_numpy(np.stack(crops)).split(_BATCH if device == "cpu" else 64)
            scaled = (reference.preprocess(x.to(device), *scaling).to(dtype) for x in batches)
            return torch.cat([backbone(x).float().cpu() for x in scaled])

    simulated = recipe.simulated_attacks
    kinds = rng.choice(3, recipe.draws, p=[0.5, 0.5 - simulated, simulated])
    drawn = []
    for kind in kinds:
        crop = train["crops"][rng.choice(np.flatnonzero(train["is_attack"] == (kind == 1)))]
        drawn.append(augment(camera.simulated_attack(crop, rng) if kind == 2 else crop, rng))
    x, targets = features(drawn), torch.from_numpy(kinds > 0).long()
    centre, spread = x.mean(0), x.std(0)

    head = torch.nn.Linear(x.shape[1], 2, bias=False)
    adam = torch.optim.Adam(
        head.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay
    )
    steps = recipe.epochs * recipe.draws // recipe.batch_size
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps)
    for _ in range(recipe.epochs):
        for rows in torch.randperm(len(x)).split(recipe.batch_size):
            adam.zero_grad()
            logits = head((x[rows] - centre) / spread)
            torch.nn.functional.cross_entropy(logits, targets[rows]).backward()
            adam.step()
            cosine.step()

    with torch.no_grad():
        on_dev, on_test = (
            -head((features(s["crops"]) - centre) / spread).diff() for s in (dev, test)
        )
    attack, live = (on_dev[dev["is_attack"] == kind].median() for kind in (True, False))
    threshold = attack + recipe.between_medians * (live - attack)
    torch.save([backbone.state_dict(), head.state_dict(), threshold, on_test], "model.pt")
