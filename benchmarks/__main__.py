"""`python -m benchmarks [PART...]`: medians, spread, ratios and peak memory, on this machine."""

import argparse
import importlib.util
import platform

from benchmarks import contest


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        default=["train", "infer", "input", "commands"],
        help="train, infer, input, commands (default: all)",
    )
    parser.add_argument(
        "--sizes",
        default="",
        help="WIDTHxPIXELS,... (default: 64x224, and on a CPU also 16x48,48x176)",
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contestant takes")
    parser.add_argument("--only", default="", help="a regular expression for the peers to run")
    parser.add_argument("--batches", default="", help="batch sizes, in place of the usual ones")
    args = parser.parse_args()
    device = contest.describe_device()
    on_cpu = device["platform"] == "cpu"
    print(f"{device['name']}; Python {platform.python_version()}; {device['versions']}", flush=True)

    sizes = args.sizes or ("64x224,16x48,48x176" if on_cpu else "64x224")
    for width, size in (map(int, pair.split("x")) for pair in sizes.split(",")):
        batches = (
            {"train": [8 if size > 100 else 32], "infer": [1, 32]}
            if on_cpu
            else {"train": [36, 256], "infer": [36, 256]}
        )
        for part in (part for part in args.parts if part in batches):
            peers = ["PyTorch eager", "PyTorch channels-last", "PyTorch compiled"]
            if on_cpu and part == "train" and "lax" in args.only:  # It takes minutes.
                peers.append("maskpad, plain lax")
            if on_cpu and part == "infer" and importlib.util.find_spec("onnxruntime"):
                peers.append("ONNX Runtime")
            for batch in map(int, args.batches.split(",")) if args.batches else batches[part]:
                job = {"width": width, "size": size, "batch": batch}
                contest.hold(
                    f"{part}, width {width}, {size} px, batch {batch}",
                    f"networks.{part}",
                    job,
                    peers,
                    args,
                )
    if "input" in args.parts:
        contest.hold(
            "input pipeline, 224 px, one core",
            "inputs.load",
            {"batch": 36},
            ["DataLoader with albumentations"],
            args,
        )
    if "commands" in args.parts:
        from benchmarks import commands

        commands.measure()


if __name__ == "__main__":
    main()
