import itertools

import jax
import numpy as np
import optax
import pytest
import torch
import torch.nn.functional as F
from flax import nnx

from maskpad_jax import CentralDifferenceConv
from maskpad_jax.interop.tensors import from_torch, to_torch
from maskpad_jax.model.ops import patches, pooling
from maskpad_jax.model.ops.kernels import Compute

CONVS = ["lax", "winograd"]


def equation_2(x, kernel, theta):
    padded, y = np.pad(x, ((1, 1), (1, 1), (0, 0))), np.zeros((*x.shape[:2], kernel.shape[3]))
    for row, col, i, j in itertools.product(*map(range, (*x.shape[:2], 3, 3))):
        y[row, col] += (padded[row + i, col + j] - theta * x[row, col]) @ kernel[i, j]
    return y


@pytest.mark.parametrize("conv", CONVS)
@pytest.mark.parametrize("theta", [0, 0.7, 1])
def test_cdc_equals_a_literal_loop_over_equation_2(conv, theta):
    rng = np.random.default_rng(0)
    x, kernel = (
        rng.standard_normal((2, 5, 5, 4), np.float32),
        rng.standard_normal((3, 3, 4, 2), np.float32),
    )
    x[0] = np.pad([[1]], 2)[..., None]  # an impulse
    layer = CentralDifferenceConv(4, 2, theta, rngs=nnx.Rngs(0))
    layer.kernel.set_value(kernel)
    fast = lambda layer, x: Compute(conv).convolve(x, layer.folded_kernel(), False)  # noqa: E731
    got = layer(x) if conv == "lax" else jax.jit(fast)(layer, x)
    np.testing.assert_allclose(got, [equation_2(image, kernel, theta) for image in x], atol=5e-5)


@pytest.mark.parametrize(
    ("size", "strides", "padding"), [(5, 2, 2), ((1, 3), (2, 1), (0, 1)), (3, 3, "VALID")]
)
def test_any_window_stride_and_bias_equals_two_convolutions_in_pytorch(size, strides, padding):
    layer = CentralDifferenceConv(
        3, 4, kernel_size=size, strides=strides, padding=padding, use_bias=True, rngs=nnx.Rngs(0)
    )
    layer.bias.set_value(np.arange(4, dtype=np.float32))
    x = np.random.default_rng(0).standard_normal((2, 9, 8, 3), np.float32)
    image, kernel = torch.tensor(x).permute(0, 3, 1, 2), to_torch(layer.kernel.get_value())
    centre = torch.zeros_like(kernel)
    centre[..., kernel.shape[2] // 2, kernel.shape[3] // 2] = kernel.sum((2, 3))
    options = {"stride": strides, "padding": 0 if padding == "VALID" else padding}
    plain = F.conv2d(image, kernel, torch.arange(4.0), **options)
    expected = plain - 0.7 * F.conv2d(image, centre, **options)
    np.testing.assert_allclose(layer(x), expected.permute(0, 2, 3, 1), atol=1e-5)


def test_a_stack_of_layers_learns_in_an_ordinary_flax_loop():
    rngs, x = nnx.Rngs(0), np.random.default_rng(0).standard_normal((8, 6, 6, 3), np.float32)
    first, last = (CentralDifferenceConv(*sizes, rngs=rngs) for sizes in ((3, 8), (8, 3)))
    model = nnx.Sequential(first, nnx.relu, last)
    optimizer = nnx.Optimizer(model, optax.adam(0.03), wrt=nnx.Param)

    @nnx.jit
    def step(model, optimizer):
        loss, gradients = nnx.value_and_grad(lambda model: ((model(x) - x) ** 2).mean())(model)
        optimizer.update(model, gradients)
        return loss

    losses = [step(model, optimizer) for _ in range(100)]
    assert losses[-1] < losses[0] / 10


def both(conv, x, kernel, pool, precision=None, stride=1):
    """The output and both gradients, from us and from PyTorch."""
    theirs = [
        torch.tensor(x.transpose(0, 3, 1, 2)).requires_grad_(),
        to_torch(kernel).requires_grad_(),
    ]
    y = F.conv2d(*theirs, padding=len(kernel) // 2, stride=stride)
    y = (F.max_pool2d(y, 2) if pool else y).permute(0, 2, 3, 1)
    dy = np.random.default_rng(1).standard_normal(y.shape).astype(x.dtype)
    y.backward(torch.tensor(dy))

    @jax.jit
    def ours(x, kernel):
        compute = Compute(conv, precision or x.dtype.name)
        y, pull_back = jax.vjp(lambda x, k: compute.convolve(x, k, pool, (stride,) * 2), x, kernel)
        return y, *pull_back(dy)

    with jax.enable_x64():
        return ours(x, kernel), (
            y.detach(),
            theirs[0].grad.permute(0, 2, 3, 1),
            from_torch(theirs[1].grad),
        )


@pytest.mark.parametrize(("shape", "outputs", "pool"), [
    ((3, 13, 10, 5), 7, True),  # odd sizes, and one strip across images
    ((2, 1, 1, 4), 2, False),
    ((2, 72, 70, 4), 128, False),  # several strips in an image
    ((2, 72, 70, 4), 128, True),
    ((2, 9, 9, 3), 4, False),  # the first layer's route
])  # fmt: skip
@pytest.mark.parametrize("conv", CONVS)
def test_the_kernels_and_their_gradients_equal_pytorch_s(conv, shape, outputs, pool):
    rng = np.random.default_rng(0)
    results = both(
        conv, rng.standard_normal(shape), rng.standard_normal((3, 3, shape[3], outputs)), pool
    )
    for got, expected in zip(*results, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-9)


@pytest.mark.parametrize("conv", CONVS)
def test_the_first_pixel_wins_an_exact_tie_in_max_pooling(conv):
    x = np.zeros((2, 8, 8, 4), np.float32)  # Only zeros tie exactly after Winograd's rounding.
    kernel = np.random.default_rng(0).standard_normal((3, 3, 4, 4), np.float32)
    (_, dx, _), (_, expected, _) = both(conv, x, kernel, True)
    np.testing.assert_allclose(dx, expected, atol=1e-4)


@pytest.mark.parametrize(("window", "stride", "inputs", "least", "most"), [
    (3, 1, 32, 1e-3, 2e-2),  # Winograd's
    (3, 2, 8, 1e-3, 5e-3),
    (1, 2, 64, 1e-3, 5e-3),
    (7, 2, 3, 1e-3, 5e-3),
    (3, 1, 3, 0, 1e-6),  # The paper's first layer stays in float32.
])  # fmt: skip
def test_in_bfloat16_a_cpu_s_layer_loses_only_what_rounding_does(
    window, stride, inputs, least, most
):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 13, 10, inputs), np.float32)
    kernel = rng.standard_normal((window, window, inputs, 16), np.float32)
    for got, exact in zip(*both("winograd", x, kernel, False, "bfloat16", stride), strict=True):
        assert got.dtype == np.float32
        assert least <= np.linalg.norm(got - np.asarray(exact)) / np.linalg.norm(exact) < most


def test_a_gpu_s_first_layer_is_the_same_convolution():
    rng = np.random.default_rng(0)
    x, kernel = rng.integers(-4, 5, (2, 6, 5, 3)), rng.integers(-2, 3, (3, 3, 3, 4))
    got = patches.on_tensor_cores(*(jax.numpy.asarray(a, "bfloat16") for a in (x, kernel)))
    np.testing.assert_array_equal(got.astype(int), [equation_2(image, kernel, 0) for image in x])


def test_resnet_s_pooling_and_its_gradient_equal_pytorch_s_among_ties():
    x = np.random.default_rng(0).integers(-3, 0, (2, 7, 8, 3)).astype(np.float32)
    theirs = torch.tensor(x, requires_grad=True)
    expected = F.max_pool2d(theirs.permute(0, 3, 1, 2), 3, 2, 1).permute(0, 2, 3, 1)
    dy = np.arange(expected.numel(), dtype=np.float32).reshape(expected.shape)
    expected.backward(torch.tensor(dy))
    y, pull_back = jax.vjp(pooling.overlapping_max_pool, x)
    np.testing.assert_array_equal(y, expected.detach())
    np.testing.assert_array_equal(pull_back(dy)[0], theirs.grad)
