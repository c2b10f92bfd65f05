"""Trains a model: `python launch.py --config=configs/dual.py`. The same as `maskpad train`."""

from maskpad_jax.cli.main import run

if __name__ == "__main__":
    run("train")
