"""A function for each command. Each imports what it needs, so that none pays for another."""

import json
import logging
import sys
from argparse import Namespace
from typing import Any

from maskpad_jax.cli import config
from maskpad_jax.files import run_folder, storage
from maskpad_jax.files.errors import InputError, require_extra


def train(args: Namespace) -> None:
    settings = config.load(args.config, args.overrides)
    from maskpad_jax.training import hosts

    cluster = hosts.Cluster(args.coordinator, args.hosts, args.host_id)
    hosts.join(cluster if args.distributed or cluster != hosts.Cluster() else None)
    if not hosts.is_lead():
        logging.getLogger("maskpad").setLevel(logging.WARNING)
    from maskpad_jax.training import run

    results = run.train(
        settings, args.workdir or f"runs/{config.name_of(args.config)}", args.profile
    )
    if hosts.is_lead():
        _print_metrics(results, brief=True)


def prepare(args: Namespace) -> None:
    settings = config.load(args.config, args.overrides)
    from maskpad_jax.data import building, selection

    print(selection.prepare(building.DataSettings(**settings["data"])).folder)


def evaluate(args: Namespace) -> None:
    own_config = run_folder.config_of(args.model)
    if not (source := args.config or own_config):
        raise InputError(
            f"{args.model} is not a run, so name a dataset with --config and --config.data.root."
        )
    settings = config.load(str(source), args.overrides)
    from maskpad_jax.data import building
    from maskpad_jax.evaluation import other_data
    from maskpad_jax.report import publishing, scores_page

    calibration = (
        other_data.Calibration(args.apcer) if args.calibrate or args.apcer is not None else None
    )
    own_folder = own_config and own_config.parent
    folder = storage.locate(args.workdir) if args.workdir else own_folder
    if folder and folder == own_folder and not (calibration or args.detector):
        results = publishing.publish_run(
            folder, building.build(building.DataSettings(**settings["data"]))
        )
    elif folder and args.workdir:
        data = (
            settings["data"]["detector"]
            if any("data.detector" in flag for flag in args.overrides)
            else None
        )
        model, dataset, results = other_data.evaluate(
            args.model, settings, folder, args.detector or data, calibration
        )
        publishing.publish(folder, model, dataset, results)
    else:
        raise InputError("Say where the results go, with --workdir=DIR.")
    by_pose = scores_page.rejections_by_pose(
        list(results.scores.values())[-1], results.metrics["threshold"]
    )
    _print_metrics(results.metrics, also=by_pose[:1])


def predict(args: Namespace) -> int:
    from maskpad_jax.cli import predicting

    return predicting.predict(args)


def metrics(args: Namespace) -> None:
    from maskpad_jax.metrics import score_file, summary

    files = {"dev": args.dev} | ({"test": args.test} if args.test else {})
    scores = {name: score_file.ScoreTable.read(file, args.live) for name, file in files.items()}
    results = summary.summarise(scores, apcer=args.apcer)
    if args.report:
        from maskpad_jax.report.scores_page import scores_page

        folder = storage.locate(args.report)
        if (folder / run_folder.METRICS).exists():
            raise InputError(f"{folder} has a report of its own. Choose another --report folder.")
        scores_page(" and ".join(files.values()), scores, results, []).write(
            folder / run_folder.REPORT, folder / "figures"
        )
        print(f"Wrote {folder / run_folder.REPORT}", file=sys.stderr)
    if args.json:
        print(json.dumps(results, indent=2))
    else:
        _print_metrics(results)


def compare(args: Namespace) -> None:
    from maskpad_jax.report import comparison

    print(comparison.compare(args.runs))


def sweep(args: Namespace) -> None:
    require_extra("sweep", "optuna")
    settings = config.load(args.config, args.overrides)
    from maskpad_jax.training import hosts, sweep

    hosts.join(None)
    print(
        sweep.sweep(
            settings, args.workdir or f"runs/{config.name_of(args.config)}-sweep", args.trials
        )
    )


def convert(args: Namespace) -> None:
    from maskpad_jax.interop import conversion

    settings = config.load(args.config or "dual", args.overrides)
    print(
        conversion.convert(
            args.source, args.target, settings, bool(args.config or args.overrides), args.verify
        )
    )


def crosscheck(args: Namespace) -> int:
    require_extra("torch", "torch")
    settings = config.load(args.config or "dual", args.overrides)
    from maskpad_jax.interop import crosscheck

    checks = []
    for check in crosscheck.run(args.model, settings, args.steps):
        print(check.table(), end="\n\n", flush=True)
        checks.append(check)
    failed = next((check for check in checks if check.first_failure), None)
    print(
        f"DISAGREES, first at {failed.first_failure}, in {failed.title}."
        if failed
        else "Everything agrees."
    )
    return int(bool(failed))


def identify(args: Namespace) -> None:
    require_extra("recognition", "onnxruntime", "trimesh", "embreex", "rtree")
    source = args.config or "uhdb31"
    settings = config.load(source, args.overrides)
    from maskpad_jax.recognition import study

    print(study.identify(settings, args.workdir or f"runs/{config.name_of(source)}", args.embedder))


def _print_metrics(results: dict[str, Any], brief: bool = False, also: Any = ()) -> None:
    from maskpad_jax.metrics import display

    print(display.as_text([*display.grids(results, brief), *also], results["notes"]))
