"""A whole run on synthetic faces, with nothing to download. It says nothing about real masks.

    python launch.py --config=configs/demo.py

docs/results.md gives its time and accuracy.
"""

from ml_collections import ConfigDict

from maskpad_jax.configs import dual


def get_config() -> ConfigDict:
    config = dual.get_config()
    config.data.name = "synthetic"
    config.data.detector = "none"
    config.data.image_size = 64
    config.model.width = 8
    config.model.score = "probability"
    config.train.epochs = 8
    config.train.batch_size = 32
    config.train.learning_rate = 3e-3
    return config
