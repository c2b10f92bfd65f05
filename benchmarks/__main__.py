"""`python -m benchmarks [PART...]`: medians, spread, ratios and peak memory, on this machine."""

import argparse
import importlib
import platform

from benchmarks import commands, contest, peers, recipe, shipping
from benchmarks.jobs import NETWORKS, Job, Network

PARTS = ["train", "infer", "recipe", "overheads", "input", "bucket", "commands", "shipping"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--networks", help=f"any of {','.join(NETWORKS)}, or WIDTHxPIXELS")
    parser.add_argument("--precisions", help="default: float32,bfloat16 on a CPU, else bfloat16")
    parser.add_argument("--batches", help="batch sizes, in place of the usual ones")
    parser.add_argument("--rounds", type=int, default=3, help="the fewest rounds of turns")
    parser.add_argument(
        "--only", default="", help="a regular expression for the peers or commands to run"
    )
    parser.add_argument("--model", help="a run for `shipping` (default: the pretrained recipe's)")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    device = contest.describe_device()
    on_cpu = device["platform"] == "cpu"
    print(f"{device['name']}; Python {platform.python_version()}; {device['versions']}", flush=True)

    for part in [part for part in ("train", "infer") if part in args.parts]:
        for name in args.networks.split(",") if args.networks else NETWORKS:
            if (part, name) != ("train", "pretrained"):  # It is frozen: see the part `recipe`.
                _networks(part, name, on_cpu, args)
    if "recipe" in args.parts:
        recipe.measure(_precisions(on_cpu, args))
    if "overheads" in args.parts:
        epoch = Job(8, steps=7) if on_cpu else Job(36, steps=150)
        contest.hold("the bare step", "overheads.train", epoch, ["the training loop"], args)
        folder = Job(32 if on_cpu else 512)
        contest.hold("bare inference", "overheads.predict", folder, ["predict on files"], args)
    if "input" in args.parts:
        rivals = ["DataLoader with albumentations"]
        contest.hold("input pipeline, 224 px, one core", "inputs.load", Job(36), rivals, args)
        importlib.import_module("benchmarks.inputs").measure_scaling(args.rounds)
    if "bucket" in args.parts:
        importlib.import_module("benchmarks.bucket").measure(args.rounds)
    if "commands" in args.parts:
        commands.measure(args.only)
    if "shipping" in args.parts:
        shipping.measure(args.model)


def _precisions(on_cpu: bool, args: argparse.Namespace) -> list[str]:
    return (args.precisions or "float32," * on_cpu + "bfloat16").split(",")


def _networks(part: str, name: str, on_cpu: bool, args: argparse.Namespace) -> None:
    network, training = Network.named(name), part == "train"
    usual = "36,256" if not on_cpu else str(network.cpu_batch) if training else "1,32"
    for precision in _precisions(on_cpu, args):
        for batch in map(int, (args.batches or usual).split(",")):
            job = Job(batch, network, precision, steps=1 if on_cpu else 10)
            rivals = peers.entrants(job, training, on_cpu)
            if on_cpu and "lax" in args.only:  # It takes minutes.
                rivals.append("maskpad, plain lax")
            title = f"{part}, {name}, {precision}, batch {batch}"
            contest.hold(title, f"networks.{part}", job, rivals, args)


if __name__ == "__main__":
    main()
