"""Our weights in order, with their names in the PyTorch reference. It needs no PyTorch."""

import functools

from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.backbones.backbone import variables
from maskpad_jax.model.network import STANDARDISING, DualStream
from maskpad_jax.model.ops.kernels import Compute

# The last part of a name in Flax and in PyTorch, in PyTorch's order.
_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
    "variance": "running_var",
}


def torch_names(architecture: Architecture) -> dict[str, str]:
    """Each of our names with the reference's, from the input to the heads."""
    network, names = DualStream(architecture, Compute()), {}
    for stream in architecture.streams:
        backbone = network.streams[stream]
        found = variables(backbone)
        for name in sorted(found, key=functools.partial(_place, backbone.order)):
            *path, leaf = name.split(".")
            if ".".join([*path, "variance"]) in found:  # Our `Block` holds BatchNorm's vectors.
                path.append("norm")
            path = path[1:] if path[:1] == ["blocks"] else path
            theirs = ".".join([*path, _LEAVES.get(leaf, leaf)])
            names[f"streams.{stream}.{name}"] = f"streams.{stream}.{theirs}"
    names |= {k: k.replace(".", "_") for k in network.weights() if k.startswith(STANDARDISING)}
    return names | {f"heads.{head}": f"heads.{head}.weight" for head in architecture.heads}


def _place(blocks: tuple[str, ...], name: str) -> tuple:
    *path, leaf = name.replace(".conv.kernel", ".kernel").split(".")
    block = blocks.index(path[1]) if path[:1] == ["blocks"] else len(blocks)
    return block, path, [*_LEAVES, leaf].index(leaf), leaf
