"""`python -m benchmarks [PART...]`: medians, spread, ratios and peak memory, on this machine."""

import argparse
import importlib.util
import platform

from benchmarks import commands, contest, shipping

PARTS = ["train", "infer", "overheads", "input", "bucket", "commands", "shipping"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--sizes", help="WIDTHxPIXELS,... (default: 64x224; two more on a CPU)")
    parser.add_argument("--batches", help="batch sizes, in place of the usual ones")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contestant takes")
    parser.add_argument("--only", default="", help="a regular expression for the peers to run")
    parser.add_argument("--model", help="a run for `shipping` (default: the pretrained recipe's)")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    device = contest.describe_device()
    on_cpu = device["platform"] == "cpu"
    print(f"{device['name']}; Python {platform.python_version()}; {device['versions']}", flush=True)

    for pair in (args.sizes or ("64x224,16x48,48x176" if on_cpu else "64x224")).split(","):
        width, size = map(int, pair.split("x"))
        for part in [part for part in ("train", "infer") if part in args.parts]:
            _networks(part, width, size, on_cpu, args)
    if "overheads" in args.parts:
        full = {"width": 64, "size": 224}
        epoch = full | {"batch": contest.STEPS_PER_EPOCH * (8 if on_cpu else 36)}
        contest.hold("the bare step", "overheads.train", epoch, ["the training loop"], args)
        folder = full | {"batch": 32 if on_cpu else 512}
        contest.hold("bare inference", "overheads.predict", folder, ["predict on files"], args)
    if "input" in args.parts:
        peers = ["DataLoader with albumentations"]
        contest.hold("input pipeline, 224 px, one core", "inputs.load", {"batch": 36}, peers, args)
        importlib.import_module("benchmarks.inputs").measure_scaling(args.rounds)
    if "bucket" in args.parts:
        importlib.import_module("benchmarks.bucket").measure(args.rounds)
    if "commands" in args.parts:
        commands.measure()
    if "shipping" in args.parts:
        shipping.measure(args.model)


def _networks(part: str, width: int, size: int, on_cpu: bool, args: argparse.Namespace) -> None:
    peers = ["PyTorch eager", "PyTorch channels-last", "PyTorch compiled"]
    if on_cpu and part == "train" and "lax" in args.only:  # It takes minutes.
        peers.append("maskpad, plain lax")
    if on_cpu and part == "infer" and importlib.util.find_spec("onnxruntime"):
        peers.append("ONNX Runtime")
    usual = "36,256" if not on_cpu else "1,32" if part == "infer" else "8" if size > 100 else "32"
    for batch in map(int, (args.batches or usual).split(",")):
        job = {"width": width, "size": size, "batch": batch}
        title = f"{part}, width {width}, {size} px, batch {batch}"
        contest.hold(title, f"networks.{part}", job, peers, args)


if __name__ == "__main__":
    main()
