"""Ablation: the central-difference stream alone."""

from ml_collections import ConfigDict

from maskpad_jax.configs import dual


def get_config() -> ConfigDict:
    config = dual.get_config()
    config.model.streams = ("cdc",)
    return config
