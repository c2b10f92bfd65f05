"""Ablation: no label smoothing."""

from ml_collections import ConfigDict

from maskpad_jax.configs import dual


def get_config() -> ConfigDict:
    config = dual.get_config()
    config.train.label_smoothing = 0.0
    return config
