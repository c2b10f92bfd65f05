"""A function for each command. Each imports what it needs, so that none pays for another."""

import json
import logging
import pathlib
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from maskpad_jax import config_files, run_folder
from maskpad_jax.errors import InputError, require_extra
from maskpad_jax.jobs import log
from maskpad_jax.labels import UNREADABLE

if TYPE_CHECKING:
    from maskpad_jax.metrics.schema import Metrics


def train(args: Namespace) -> None:
    settings = config_files.load(args.config, args.overrides)
    from maskpad_jax.training import cluster, hosts

    given = cluster.Cluster(args.coordinator, args.hosts, args.host_id)
    cluster.join(given if args.distributed or given != cluster.Cluster() else None)
    if not hosts.is_lead():
        log.setLevel(logging.WARNING)
    from maskpad_jax.workflows.train import train

    workdir, name = args.workdir or _default_folder(args.config), config_files.name_of(args.config)
    results = train(settings, workdir, name, profile=args.profile)
    if hosts.is_lead():
        _print_metrics(results)


def prepare(args: Namespace) -> None:
    settings = config_files.load(args.config, args.overrides)
    from maskpad_jax.data import selection

    print(selection.prepare(settings.data)[0].folder)


def evaluate(args: Namespace) -> None:
    if not (args.config or (run := run_folder.containing(args.model))):
        raise InputError(
            f"{args.model} is not a run, so name a dataset with --config and --config.data.root."
        )
    settings = config_files.load(args.config or f"{run}/{run_folder.CONFIG}", args.overrides)
    from maskpad_jax.metrics.calibration import OperatingPoint
    from maskpad_jax.report import scores_page
    from maskpad_jax.workflows.evaluate import evaluate

    changed = [config_files.split_flag(flag)[0] for flag in args.overrides]
    point = OperatingPoint(args.apcer) if args.calibrate or args.apcer is not None else None
    results = evaluate(args.model, settings, args.workdir, args.detector, point, changed)
    *_, last = results.scores.values()
    by_pose = scores_page.rejections_by_pose(last, results.metrics.threshold)
    _print_metrics(results.metrics, also=by_pose[:1])


def predict(args: Namespace) -> int:
    """Returns 1 if anything was unreadable. An attack is a result, not an error."""
    from maskpad_jax.inference.predictions import COLUMNS
    from maskpad_jax.inference.predictor import Predictor
    from maskpad_jax.io.tables import format_rows
    from maskpad_jax.workflows import predict

    drawings, status = (args.annotate, args.explain), 0
    predict.check(args.inputs, args.frames, *drawings)
    predictor = Predictor.load(args.model, args.detector, args.precision)
    print(format_rows([COLUMNS]), end="")
    for rows in predict.predict(predictor, args.inputs, args.all_faces, args.frames, *drawings):
        print(format_rows(row.cells() for row in rows), end="", flush=True)
        status |= rows[0].decision == UNREADABLE
    return status


def serve(args: Namespace) -> None:
    require_extra("serve", "fastapi", "uvicorn")
    from maskpad_jax.serving.uploads import Capacity
    from maskpad_jax.workflows.serve import serve

    capacity = Capacity(args.max_megabytes, args.max_megapixels, args.max_seconds, args.max_queue)
    serve(args.model, args.detector, args.precision, args.host, args.port, capacity)


def metrics(args: Namespace) -> None:
    from maskpad_jax.metrics.calibration import OperatingPoint
    from maskpad_jax.workflows.metrics import measure

    files = {"dev": args.dev} | ({"test": args.test} if args.test else {})
    live = tuple(filter(None, args.live.split(",")))
    results = measure(files, live, OperatingPoint(args.apcer), args.report)
    if args.json:
        print(json.dumps(results.as_json(), indent=2))
    else:
        _print_metrics(results)


def compare(args: Namespace) -> None:
    from maskpad_jax.report import comparison_table
    from maskpad_jax.workflows.compare import compare

    print(comparison_table.formatted(compare(args.runs), args.format))


def crossval(args: Namespace) -> None:
    settings = config_files.load(args.config, args.overrides)
    from maskpad_jax.text_tables import as_text
    from maskpad_jax.training import cluster
    from maskpad_jax.workflows.crossval import crossval

    cluster.start_alone()
    workdir = args.workdir or f"{_default_folder(args.config)}-{args.hold_out}"
    found = crossval(
        settings, config_files.name_of(args.config), args.hold_out, workdir, args.seeds
    )
    print(as_text(found.tables(), found.all_notes()))


def sweep(args: Namespace) -> None:
    require_extra("sweep", "optuna")
    settings = config_files.load(args.config, args.overrides)
    from maskpad_jax.training import cluster
    from maskpad_jax.workflows.sweep import sweep

    cluster.start_alone()
    workdir = args.workdir or f"{_default_folder(args.config)}-sweep"
    print(sweep(settings, workdir, args.trials))


def convert(args: Namespace) -> None:
    run = args.int8 and run_folder.containing(args.source)
    default = f"{run}/{run_folder.CONFIG}" if run else "dual"
    settings = config_files.load(args.config or default, args.overrides)
    from maskpad_jax.workflows.convert import convert

    config_given = bool(args.config or args.overrides)
    print(
        convert(
            args.source, args.target, settings, config_given, args.verify, args.force, args.int8
        )
    )


def crosscheck(args: Namespace) -> int:
    if args.reference == "pytorch":
        require_extra("torch", "torch")
    settings = config_files.load(args.config or "dual", args.overrides)
    from maskpad_jax.workflows import crosscheck

    reference, failures = crosscheck.choose_reference(args.reference), []
    for check in crosscheck.run(args.model, settings, args.steps, reference):
        print(check.table(), end="\n\n", flush=True)
        if check.first_failure:
            failures.append(f"DISAGREES, first at {check.first_failure}, in {check.title}.")
    print(failures[0] if failures else f"Everything agrees. The reference was {reference}.")
    return int(bool(failures))


def identify(args: Namespace) -> None:
    require_extra("recognition", "onnxruntime", "trimesh", "embreex", "rtree")
    source = args.config or "uhdb31"
    settings = config_files.load(source, args.overrides)
    from maskpad_jax.workflows.identify import identify

    print(identify(settings, args.workdir or _default_folder(source), args.embedder))


def _default_folder(config_name: str) -> str:
    return f"runs/{pathlib.Path(config_name).stem}"


def _print_metrics(results: "Metrics", also: Any = ()) -> None:
    """The result. The report and `metrics.json` have the rest."""
    from maskpad_jax.metrics import display, verdict
    from maskpad_jax.text_tables import as_text

    tables = [display.result(results), display.as_deployed(results), *also]
    print(as_text([table for table in tables if table.rows], results.notes), end="\n\n")
    print(verdict.headline(results))
    for name, fact in verdict.facts(results).items():
        print(f"  {name + ':':15}{fact}")
