"""The paper's recipe: Chen et al., "A Dual-stream Framework for 3D Mask Face PAD", ICCVW 2021.

    python launch.py --config=configs/dual.py --config.data.root=HIFIMASK

The paper reports five hours on four V100s, and a test ACER of 3.15%. We have no HiFiMask images,
so we have not reproduced that. docs/method.md says which values are the paper's and which ours.
"""

from ml_collections import ConfigDict, config_dict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.seed = 0

    config.data = data = ConfigDict()
    data.name = "hifimask"
    data.root = ""
    data.protocol = "challenge"
    data.live = ""
    data.pattern = ""
    data.image_size = 224
    data.detector = "yunet"
    data.crop_scale = 1.5
    data.min_confidence = config_dict.placeholder(float)  # by detector, unless set

    config.augment = augment = ConfigDict()
    augment.flip = 0.5
    augment.rotate = 0.5
    augment.colour_jitter = 0.5
    augment.brightness_contrast = 0.5
    augment.motion_blur = 0.5
    augment.gaussian_noise = 0.5
    augment.grid_shuffle = 0.5
    augment.cutout = 0.5

    config.model = model = ConfigDict()
    model.width = 64
    model.theta = 1.0
    model.streams = ("vanilla", "cdc")
    model.dropout = 0.2
    model.celu_alpha = 0.075
    model.norm_epsilon = 1e-5
    model.logit_scale = 0.125
    model.channel_order = "rgb"
    model.input_mean = (127.5, 127.5, 127.5)
    model.input_std = (127.5, 127.5, 127.5)
    model.score = "tempered"
    model.conv = "auto"
    model.precision = "auto"

    config.train = train = ConfigDict()
    train.epochs = 80
    train.batch_size = 36
    train.learning_rate = 6.7e-4
    train.plateau_epochs = 10
    train.plateau_factor = 0.2
    train.label_smoothing = 0.1
    train.stream_weight = 0.5
    train.binary_labels = False
    train.init_from = ""
    train.checkpoint_minutes = 10.0

    # The class order of a PyTorch checkpoint, for `maskpad convert`.
    config.convert = ConfigDict({"classes": ("live", "resin", "transparent")})

    # For `maskpad identify`. The embedder's settings are SFace's.
    config.identify = identify = ConfigDict()
    identify.generic_mesh = ""
    identify.key_landmarks = (0, 1, 2, 3, 4, 10, 11)

    config.embedder = embedder = ConfigDict()
    embedder.size = 112
    embedder.alignment = "landmarks"
    embedder.crop_scale = 1.0
    embedder.channel_order = "rgb"
    embedder.mean = (0.0, 0.0, 0.0)
    embedder.std = (1.0, 1.0, 1.0)
    return config.lock()
