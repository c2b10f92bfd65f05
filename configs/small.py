"""A narrower and smaller model, for a CPU and your own pictures.

    python launch.py --config=configs/small.py --config.data.root=FOLDER_OR_CSV

docs/results.md gives its time and accuracy on the NUAA photographs.
"""

from ml_collections import ConfigDict

from maskpad_jax.configs import dual


def get_config() -> ConfigDict:
    config = dual.get_config()
    config.data.name = "folder"
    config.data.image_size = 64
    config.model.width = 16
    config.model.score = "probability"
    config.train.epochs = 20
    config.train.batch_size = 32
    return config
