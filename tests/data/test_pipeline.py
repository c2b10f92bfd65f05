import numpy as np
import pytest

from maskpad_jax.config import AugmentConfig, Config
from maskpad_jax.data import augment, building, pipeline
from maskpad_jax.data.augment import AUGMENTATIONS, Augment
from maskpad_jax.data.records import Dataset
from maskpad_jax.data.training_set import TrainingSet
from tests import support


@pytest.fixture(scope="module")
def data(photos):
    return TrainingSet.of(
        Dataset.open(building.build(support.data_settings(photos))).splits["train"], Config()
    )


def batches(data, rows, probability=0.5, seed=0):
    return pipeline.training_batch(
        data, Augment(AugmentConfig(**dict.fromkeys(AUGMENTATIONS, probability))), seed, 9, rows
    )


def test_an_epoch_shows_each_sample_once_with_its_label(data):
    batch = batches(data, range(9), 0)
    seen = [
        (crop.tobytes(), data.classes[t])
        for step in range(7)
        for crop, t, _ in zip(*batch(step), strict=True)
    ]
    assert sorted(seen) == sorted((data.split[i].tobytes(), data.split.label[i]) for i in range(63))


def test_a_batch_depends_on_seed_and_step_but_not_on_hosts_or_order(data):
    crops, _, _ = batches(data, range(9))(11)
    halves = [batches(data, rows)(11) for rows in (range(6), range(6, 12))]
    joined, _, mask = (np.concatenate(parts) for parts in zip(*halves, strict=True))
    np.testing.assert_array_equal(joined[:9], crops)
    assert mask.tolist() == [True] * 9 + [False] * 3
    assert (batches(data, range(9), seed=1)(11)[0] != crops).any()


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_an_augmentation_changes_a_copy_and_keeps_its_shape(name):
    picture = support.noise(50, 50)
    out = AUGMENTATIONS[name](picture, np.random.default_rng(0))
    assert (out.shape, out.dtype) == (picture.shape, np.uint8) and (out != picture).any()
    np.testing.assert_array_equal(picture, support.noise(50, 50))


def test_augmentations_keep_what_they_should():
    rng, picture, grey = (
        np.random.default_rng(0),
        support.noise(51, 51),
        np.full((99, 99, 3), 120, np.uint8),
    )
    assert sorted(augment.grid_shuffle(picture, rng).flat) == sorted(picture.flat)
    assert (augment.motion_blur(grey, rng) == 120).all() and (
        augment.rotate(grey, rng) == 120
    ).all()
    assert np.ptp(augment.colour_jitter(grey, rng)) <= 1
    noise = augment.gaussian_noise(grey, rng) - 120.0
    assert abs(noise.mean()) < 0.2 and 1.9 < noise.std() < 8.2
    darkest = [augment.brightness_contrast(0 * grey, rng).max() for _ in range(20)]
    assert darkest.count(0) > 5  # Negative values clip, and do not reflect.


@pytest.mark.parametrize(("settings", "shares"), [
    ({}, [1 / 3, 1 / 3, 1 / 3]),
    ({"binary_labels": True}, [1 / 2, 1 / 2]),
    ({"balance_classes": False}, [1 / 43, 21 / 43, 21 / 43]),
])  # fmt: skip
def test_a_rare_class_is_drawn_as_often_as_the_others(data, settings, shares):
    rare = TrainingSet.of(data.split.take(np.arange(20, 63)), Config().updated({"train": settings}))
    batch = batches(rare, range(9), 0)
    drawn = np.concatenate([batch(step)[1] for step in range(43)])
    np.testing.assert_allclose(np.bincount(drawn) / len(drawn), shares, atol=0.005)


@pytest.mark.parametrize(("settings", "shares"), [
    ({}, {"live": 0.3, "resin": 0.3, "transparent": 0.3}),
    ({"binary_labels": True}, {"live": 0.5, "resin": 0.2, "transparent": 0.2}),
    ({"balance_classes": False}, {"live resin transparent": 0.9}),
])  # fmt: skip
def test_simulated_attacks_take_their_share_and_are_made_from_live_faces(data, settings, shares):
    config = Config().updated({"train": settings | {"simulated_attacks": 0.1}})
    mixed = TrainingSet.of(data.split, config)
    found = {
        "simulated " * pool.is_simulated + " ".join(sorted(set(data.split.label[pool.rows]))): (
            pool.share
        )
        for pool in mixed.pools
    }
    assert found == pytest.approx(shares | {"simulated live": 0.1})
    name = mixed.classes[mixed.target(0, is_simulated=True)]
    assert name == ("attack" if config.train.binary_labels else "simulated")


def test_with_draws_every_epoch_sees_the_same_crops_in_another_order(data):
    def epochs(draws):
        fixed = TrainingSet.of(data.split, Config().updated({"train.draws": draws}))
        batch = batches(fixed, range(9), 1)
        crops = [crop.tobytes() for step in range(6) for crop in batch(step)[0]]
        return crops[:27], crops[27:]

    first, second = epochs(27)
    assert first != second and sorted(first) == sorted(second) and len(set(first)) == 27
    first, second = epochs(0)
    assert not set(first) & set(second)


def test_a_backdrop_keeps_the_face_and_replaces_the_room():
    picture = support.noise(100, 80)
    for seed in range(5):
        out = AUGMENTATIONS["backdrop"](picture, np.random.default_rng(seed))
        np.testing.assert_array_equal(out[30:70, 25:55], picture[30:70, 25:55])
        for corner in (out[:12, :12], out[:12, -12:]):
            assert corner.std((0, 1)).max() < 3 and corner.mean() > 50
