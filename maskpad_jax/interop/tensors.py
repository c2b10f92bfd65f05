"""How each of our weights is laid out in the PyTorch reference."""

from collections.abc import Mapping

import numpy as np
import torch

from maskpad_jax.errors import InputError
from maskpad_jax.interop import reference, twins
from maskpad_jax.interop.weight_names import torch_names
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.backbones import registry
from maskpad_jax.model.backbones.dinov2 import DinoV2
from maskpad_jax.model.backbones.resnet import ResNet
from maskpad_jax.model.backbones.resnet9 import ResNet9
from maskpad_jax.model.network import DualStream, Weights
from maskpad_jax.model.ops.kernels import Compute


def to_torch(array: np.ndarray) -> torch.Tensor:
    """HWIO kernels become OIHW, and a head's (features, classes) becomes (classes, features)."""
    array = np.asarray(array)
    return torch.from_numpy((array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T).copy())


def from_torch(tensor: torch.Tensor) -> np.ndarray:
    array = tensor.detach().cpu().to(torch.promote_types(tensor.dtype, torch.float32)).numpy()
    return (array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T).copy()


def state_dict(architecture: Architecture, weights: Weights) -> dict[str, torch.Tensor]:
    state = {}
    for ours, theirs in torch_names(architecture).items():
        state[theirs] = to_torch(weights[ours])
        if theirs.endswith("running_var"):
            state[theirs.replace("running_var", "num_batches_tracked")] = torch.tensor(0)
    return state


def to_reference(
    architecture: Architecture, weights: Weights, dtype: torch.dtype = torch.float32
) -> reference.DualStream:
    arch, backbones = architecture, {}
    for name, backbone in DualStream(arch, Compute()).streams.items():
        if make_twin := registry.find(name).twin:
            twin = make_twin(arch)
        elif isinstance(backbone, ResNet):
            twin = twins.ResNet(backbone.depths, backbone.bottleneck, backbone.width)
        elif isinstance(backbone, DinoV2):
            twin = twins.DinoV2(backbone.width, backbone.heads, arch.pooled_blocks, backbone.grid)
        elif isinstance(backbone, ResNet9):
            continue
        else:
            raise InputError(
                f"{name} has no PyTorch twin. Give register_backbone one, as `twin`, "
                "or run crosscheck with --reference=jax."
            )
        backbones[name] = twin, backbone.features
    module = reference.DualStream(
        len(arch.classes), arch.width, arch.theta, arch.streams,
        arch.dropout, arch.celu_alpha, arch.norm_epsilon, arch.logit_scale, backbones,
        arch.standardise,
    ).to(dtype)  # fmt: skip
    try:
        module.load_state_dict(state_dict(arch, weights))
    except RuntimeError as error:
        raise InputError(f"A twin does not have its backbone's weights. {error}") from None
    return module


def from_reference(architecture: Architecture, tensors: Mapping[str, torch.Tensor]) -> Weights:
    """Whichever of a reference's tensors are given, under our names and in our layout."""
    names = torch_names(architecture)
    return {
        ours: from_torch(tensors[theirs]) for ours, theirs in names.items() if theirs in tensors
    }


def reference_input(
    architecture: Architecture, crops: np.ndarray, dtype: torch.dtype = torch.float32
) -> dict[str, torch.Tensor]:
    """Each stream's input, scaled its own way."""
    scalings = {n: s.scaling for n, s in DualStream(architecture, Compute()).streams.items()}
    return {
        name: reference.preprocess(
            torch.tensor(crops), s.mean, s.std, s.channel_order == "bgr", dtype
        )
        for name, s in scalings.items()
    }
