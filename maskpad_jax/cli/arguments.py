"""Every command's flags and help."""

import argparse
from collections.abc import Sequence

import maskpad_jax

_MODEL = "a run folder or a .safetensors model file"
_ANY_MODEL = "a run folder, a .safetensors model file or an .onnx from convert"
_DETECTOR = "yunet, none (pictures are already cropped) or a CSV of boxes; by default the model's"


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The flags, with each `--config.KEY=VALUE` or `--config.KEY VALUE` gathered in `overrides`."""
    parser, overrides, rest = build_parser(), [], []
    words = iter(argv)
    for word in words:
        if not word.startswith("--config."):
            rest.append(word)
        elif "=" in word:
            overrides.append(word)
        elif (value := next(words, "--")).startswith("--"):
            parser.error(f"{word} needs a value, as in {word}=VALUE")
        else:
            overrides.append(f"{word}={value}")
    args = parser.parse_args(rest, argparse.Namespace(overrides=overrides))
    if overrides and "config" not in args:
        parser.error(f"{args.command} takes no config, so {overrides[0]} means nothing to it")
    return args


def build_parser() -> argparse.ArgumentParser:
    style: dict = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    parser = argparse.ArgumentParser(
        "maskpad",
        description="Train and use a network that tells live faces from 3D masks.",
        epilog="example:\n  maskpad train --config=demo\n  maskpad predict runs/demo photo.jpg",
        **style,
    )
    parser.add_argument("--version", action="version", version=maskpad_jax.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *examples: str) -> argparse.ArgumentParser:
        epilog = "example:" + "".join(f"\n  maskpad {name} {example}" for example in examples)
        p = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=epilog,
            **style,
        )
        if name not in ("prepare", "metrics", "compare", "identify"):
            text = "a Python file or module that registers your own backbones"
            p.add_argument("--backbones", metavar="FILE", help=text)
        return p

    def precision(p: argparse.ArgumentParser) -> None:
        text = (
            "bfloat16 is faster on some CPUs, and moves scores a little (default on a CPU: float32)"
        )
        p.add_argument("--precision", choices=["float32", "bfloat16"], default="auto", help=text)

    def config(p: argparse.ArgumentParser, default: str = "") -> None:
        text = "a config's name or file; change a setting with --config.KEY=VALUE"
        p.add_argument(
            "--config",
            required=not default,
            metavar="NAME_OR_FILE",
            help=text + (default and f" (default: {default})"),
        )

    def workdir(p: argparse.ArgumentParser, default: str) -> None:
        p.add_argument(
            "--workdir",
            metavar="DIR",
            help=f"a folder or gs:// path for the results (default: {default})",
        )

    def apcer(p: argparse.ArgumentParser) -> None:
        p.add_argument(
            "--apcer",
            type=float,
            metavar="FRACTION",
            help="calibrate so that no species' dev APCER is over this, such as 0.01",
        )

    p = command(
        "train",
        "build the dataset, train, evaluate and write a run folder; run it again to resume",
        "--config=demo",
        "--config=small --config.data.root=photos --workdir=runs/mine",
    )
    config(p)
    workdir(p, "runs/<config name>")
    p.add_argument(
        "--distributed",
        action="store_true",
        help="join the other hosts of a TPU slice or a Slurm job",
    )
    p.add_argument(
        "--coordinator", metavar="HOST:PORT", help="on any other cluster, the address of host 0"
    )
    p.add_argument("--hosts", type=int, metavar="N", help="with --coordinator, the number of hosts")
    p.add_argument(
        "--host-id", type=int, metavar="I", help="with --coordinator, this host's number from 0"
    )
    p.add_argument(
        "--profile", action="store_true", help="trace ten steps into <workdir>/tensorboard"
    )

    config(
        command(
            "prepare", "build the dataset and stop", "--config=dual --config.data.root=HiFiMask"
        )
    )

    p = command(
        "evaluate",
        "score a dataset with a trained model, or make a run's report again",
        "runs/dual --config=small --config.data.root=photos --workdir=runs/check",
        "runs/dual --config=small --config.data.root=photos --workdir=runs/strict --apcer=0.01",
        "runs/dual",
    )
    p.add_argument("model", metavar="MODEL", help=_ANY_MODEL)
    config(p, "the run's own")
    workdir(p, "the run's own, to make its report again")
    p.add_argument("--detector", help=_DETECTOR)
    p.add_argument(
        "--calibrate",
        action="store_true",
        help="set the threshold at the dev EER, and write a new model file",
    )
    apcer(p)

    p = command(
        "predict",
        "score pictures, folders and videos, as CSV on standard output",
        "runs/demo photo.jpg clip.mp4 folder > scores.csv",
    )
    p.add_argument("model", metavar="MODEL", help=_ANY_MODEL)
    p.add_argument("inputs", metavar="INPUT", nargs="+", help="a picture, a video or a folder")
    p.add_argument("--detector", help=_DETECTOR)
    p.add_argument(
        "--all-faces", action="store_true", help="score every face, not only the main one"
    )
    p.add_argument(
        "--frames",
        type=int,
        default=10,
        metavar="N",
        help="frames to score in a video (default: 10)",
    )
    p.add_argument(
        "--annotate", metavar="DIR", help="write each picture with its boxes and decisions"
    )
    p.add_argument("--explain", metavar="DIR", help="write each face with its Grad-CAM overlays")
    precision(p)

    p = command(
        "serve",
        "answer over HTTP, with a camera page; any host but loopback needs MASKPAD_TOKEN set",
        "model.onnx",
        "runs/demo --detector=yunet --port=8080",
    )
    p.add_argument("model", metavar="MODEL", help=_ANY_MODEL)
    p.add_argument("--detector", help="yunet, or none if pictures are already cropped")
    precision(p)
    p.add_argument("--host", default="127.0.0.1", help="the address to bind (default: 127.0.0.1)")
    for flag, kind, default, text in (
        ("--port", int, 8000, "the port, or 0 for any free one"),
        ("--max-megabytes", float, 32, "the largest body"),
        ("--max-megapixels", float, 51, "the largest picture or frame"),
        ("--max-seconds", float, 60, "the longest video"),
        ("--max-queue", int, 32, "the most requests in hand at once"),
    ):
        p.add_argument(
            flag, type=kind, default=default, metavar="N", help=f"{text} (default: {default})"
        )

    p = command(
        "metrics", "compute every metric from anyone's score files", "dev.csv test.csv --report=out"
    )
    p.add_argument(
        "dev", metavar="DEV.csv", help="columns label,score and any others; sets the threshold"
    )
    p.add_argument("test", metavar="TEST.csv", nargs="?", help="scored at dev's threshold")
    p.add_argument("--json", action="store_true", help="print JSON in the shape of metrics.json")
    p.add_argument(
        "--live", default="", metavar="LABELS", help="the labels that mean live, such as 1"
    )
    apcer(p)
    p.add_argument("--report", metavar="DIR", help="also write report.html and its figures there")

    p = command(
        "compare",
        "print one table over runs, with spread over seeds, intervals and differences",
        "runs/dual-* runs/cdc_only-*",
    )
    p.add_argument(
        "runs", metavar="RUN", nargs="+", help="a folder from train, evaluate or crossval"
    )
    p.add_argument("--format", choices=["text", "markdown", "csv", "latex"], default="text")

    p = command(
        "crossval",
        "leave out each attack species, or each value of a column, in turn; run it again to resume",
        "--config=pretrained --config.data.root=photos --hold-out=label --seeds=3",
    )
    config(p)
    workdir(p, "runs/<config name>-<column>")
    p.add_argument(
        "--hold-out", required=True, metavar="COLUMN", help="label, source, sensor or any other"
    )
    p.add_argument(
        "--seeds", type=int, default=1, metavar="N", help="runs of each fold (default: 1)"
    )

    p = command(
        "sweep",
        "search learning rate, dropout and batch size on dev; run it again to resume",
        "--config=small --config.data.root=photos --workdir=runs/search --trials=20",
    )
    config(p)
    workdir(p, "runs/<config name>-sweep")
    p.add_argument(
        "--trials", type=int, default=20, metavar="N", help="trials in all (default: 20)"
    )

    p = command(
        "convert",
        "move a model between .safetensors and PyTorch's .pt, or export it to .onnx",
        "runs/dual model.onnx",
        "runs/dual small.onnx --int8",
        "runs/dual model.pt",
        "theirs.pt model.safetensors --config.model.theta=0.7 --verify=check.npz",
    )
    p.add_argument("source", metavar="SOURCE", help=f"{_MODEL}, or a PyTorch checkpoint")
    p.add_argument("target", metavar="TARGET", help="a .safetensors, .pt or .onnx file")
    config(p, "dual, for a checkpoint of your own")
    p.add_argument(
        "--verify",
        metavar="FILE.npz",
        help="your inputs and logits, which the result must reproduce",
    )

    p.add_argument("--force", action="store_true", help="replace TARGET if it exists")
    p.add_argument(
        "--int8", action="store_true", help="quantise the .onnx, and set its threshold again on dev"
    )

    p = command(
        "crosscheck",
        "compare every number of a step on this host's devices with a reference in float64",
        "",
        "runs/demo --steps=20",
        "--reference=jax",
    )
    p.add_argument("model", metavar="MODEL", nargs="?", help=f"{_MODEL} (default: random weights)")
    config(p, "dual")
    p.add_argument(
        "--steps", type=int, default=3, metavar="N", help="Adam steps against PyTorch (default: 3)"
    )
    p.add_argument(
        "--reference",
        choices=["pytorch", "jax"],
        help="PyTorch, or JAX on the CPU (default: PyTorch if it is installed)",
    )

    p = command(
        "identify",
        "run UHDB31's face identification protocols",
        "--config=uhdb31 --config.data.root=UHDB31 --workdir=runs/sface",
    )
    config(p, "uhdb31")
    workdir(p, "runs/<config name>")
    p.add_argument(
        "--embedder",
        metavar="FILE",
        help="an ONNX face model, or an .npz of paths and embeddings (default: SFace)",
    )
    return parser
