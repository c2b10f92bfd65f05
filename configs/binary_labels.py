"""Ablation: live against attack, with no class for each species."""

from ml_collections import ConfigDict

from maskpad_jax.configs import dual


def get_config() -> ConfigDict:
    config = dual.get_config()
    config.train.binary_labels = True
    return config
