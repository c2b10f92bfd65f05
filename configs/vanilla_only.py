"""Ablation: the vanilla stream alone."""

from ml_collections import ConfigDict

from maskpad_jax.configs import dual


def get_config() -> ConfigDict:
    config = dual.get_config()
    config.model.streams = ("vanilla",)
    return config
