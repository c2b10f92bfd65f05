import jax
import numpy as np
import torch

from maskpad_jax.inference.jax_scorer import fold
from maskpad_jax.interop import tensors
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.network import initial_weights
from maskpad_jax.model.ops.kernels import Compute
from maskpad_jax.report import gradcam
from tests import support
from tests.model import tiny_backbones  # noqa: F401


def test_grad_cam_matches_the_same_computation_in_pytorch():
    arch = Architecture(width=2, streams=("cdc", "tiny_dino"), pooled_blocks=(2,))
    weights, crops = initial_weights(arch, 0), support.noise(2, 42, 42)
    ours, _ = jax.jit(gradcam.grad_cam)(
        fold(arch, Compute.choose(precision="float32"), weights), crops
    )
    network, seen = tensors.to_reference(arch, weights, torch.float64).eval(), {}
    layers = {"cdc": network.streams["cdc"], "tiny_dino": network.streams["tiny_dino"].norm}
    for name, layer in layers.items():
        layer.register_forward_hook(lambda _, __, out, name=name: seen.update({name: out}))
    logits = network(tensors.reference_input(arch, crops, torch.float64))["concat"]

    def as_map(y):
        return y if y.ndim == 4 else y[:, 1:].mT.unflatten(2, (3, 3))

    for name, y in seen.items():
        slopes = [as_map(torch.autograd.grad(z.sum(), y, retain_graph=True)[0]) for z in logits.T]
        heats = [(s.mean((2, 3), keepdim=True) * as_map(y)).sum(1).relu() for s in slopes]
        expected = torch.stack(heats, 1).detach()
        assert expected.max() > 0
        np.testing.assert_allclose(ours[name], expected, atol=1e-4 * float(expected.max()))
