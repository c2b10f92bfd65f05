"""For your own pictures: a linear head on frozen DINOv2-S, in minutes on a laptop.

    python launch.py --config=configs/pretrained.py --config.data.root=FOLDER_OR_CSV

docs/results.md has its time and accuracy on real masks and prints, and what each part is worth.
"""

from ml_collections import ConfigDict

from maskpad_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    data, augment, model, train = config.data, config.augment, config.model, config.train
    data.name = "folder"

    # Masks show in the last blocks. The middle ones respond to the camera.
    model.streams, model.pooled_blocks = ("dinov2_small",), (11, 12)
    train.tuned_blocks = 0
    model.standardise = True
    model.dropout, model.logit_scale = 0.0, 1.0

    # Other rooms and cameras, and attacks that are made from live pictures.
    augment.backdrop = 0.4
    augment.flip = augment.zoom = augment.low_resolution = augment.compression = 0.5
    augment.white_balance, augment.gaussian_noise = 0.8, 0.3
    train.simulated_attacks = 0.1
    train.draws = 1536  # Each goes through the backbone once. Raise it for more varied data.

    # A few masks are easy to learn by heart, so the head is held back hard.
    train.binary_labels, train.label_smoothing = True, 0.0
    train.learning_rate, train.weight_decay = 1e-3, 1.0
    train.schedule, train.epochs, train.batch_size = "cosine", 10, 48
    train.keep_last = True  # A small dev split would pick an early, unsettled head by chance.
    train.between_medians = 0.57
    return config
