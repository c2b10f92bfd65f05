"""Ablation: no augmentation."""

from ml_collections import ConfigDict

from maskpad_jax.configs import dual


def get_config() -> ConfigDict:
    config = dual.get_config()
    config.augment.update(dict.fromkeys(config.augment, 0.0))
    return config
