"""UHDB31, for identification and for a detector's false rejections. It holds no attacks.

maskpad identify --config=uhdb31 --config.data.root=UHDB31 --workdir=runs/sface
maskpad evaluate runs/dual --config=uhdb31 --config.data.root=UHDB31 --workdir=runs/poses
"""

from ml_collections import ConfigDict

from maskpad_jax.configs import dual


def get_config() -> ConfigDict:
    config = dual.get_config()
    config.data.name = "uhdb31"
    config.data.protocol = "all"
    return config
