"""One step of the optimiser, as one `jit` over the data mesh."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from jax.sharding import Mesh

from maskpad_jax.config import Config
from maskpad_jax.model import devices
from maskpad_jax.model.architecture import Architecture
from maskpad_jax.model.loss import multi_head_loss
from maskpad_jax.model.network import STANDARDISING, DualStream, Output, Weights
from maskpad_jax.model.ops.kernels import Compute
from maskpad_jax.training import optimizers

if TYPE_CHECKING:
    from maskpad_jax.model.shapes import Batch, Labels, Mask, Scalar

Loss = Callable[[Output, Array, Array], Array]  # of the output, the labels and the mask


class State(NamedTuple):
    """Plain arrays only, so that a checkpoint need not know which optimiser it holds."""

    step: Any  # the number taken
    parameters: Weights
    statistics: Weights  # BatchNorm's
    frozen: Weights  # parameters and statistics that never change
    optimizer: list[Any]  # the leaves of its state
    average: Weights  # of the parameters and statistics, if one is kept

    @property
    def weights(self) -> Weights:
        """What is evaluated and kept."""
        return self.frozen | (self.average or self.parameters | self.statistics)


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    architecture: Architecture
    compute: Compute
    config: Config = dataclasses.field(default_factory=Config)
    optimizer: optimizers.Optimizer | None = None
    loss: Loss | None = None

    def start(self, weights: Weights) -> State:
        parameters, statistics = (
            {name: weights[name] for name in self.trained_shapes(kind)}
            for kind in (nnx.Param, nnx.BatchStat)
        )
        moments = jax.jit(lambda p: _plain_leaves(self.chain(0.0).init(p)))(parameters)
        average = parameters | statistics if self.config.train.average_decay else {}
        frozen = {name: weights[name] for name in self.frozen}
        return State(np.int32(0), parameters, statistics, frozen, jax.device_get(moments), average)

    def trained_shapes(self, kind: type[nnx.Variable] = nnx.Param) -> dict[str, tuple[int, ...]]:
        found = self._blank.weights(kind).items()
        return {name: value.shape for name, value in found if name not in self.frozen}

    @functools.cached_property
    def _blank(self) -> DualStream:
        return DualStream(self.architecture, self.compute)

    @functools.cached_property
    def pretrained(self) -> frozenset[str]:
        """The weights that were trained before this run: published ones, or `init_from`'s."""
        streams = self._blank.streams.items()
        trained = [
            n for n, stream in streams if stream.is_pretrained or self.config.train.init_from
        ]
        prefixes = tuple(f"streams.{name}." for name in trained)
        return frozenset(name for name in self._blank.weights() if name.startswith(prefixes))

    @functools.cached_property
    def frozen(self) -> frozenset[str]:
        """Of a pretrained stream, all its weights, or those of all but its last blocks."""
        fixed = frozenset(name for name in self._blank.weights() if name.startswith(STANDARDISING))
        if (tuned := self.config.train.tuned_blocks) is None:
            return fixed
        prefixes = tuple(
            f"streams.{name}.blocks.{block}."
            for name, stream in self._blank.streams.items()
            for block in stream.order[:-tuned]
        )
        return fixed | {name for name in self.pretrained if not tuned or name.startswith(prefixes)}

    def chain(self, rate: Any) -> optax.GradientTransformationExtraArgs:
        return optimizers.chain(self.config.train, rate, self.pretrained, self.optimizer)

    def network(self, parameters: Weights, state: State) -> DualStream:
        weights = parameters | state.statistics | state.frozen
        return DualStream(self.architecture, self.compute, weights).freeze(state.frozen)

    def objective(
        self, parameters: Weights, state: State, batch: Batch
    ) -> tuple[Scalar, tuple[Weights, Output]]:
        """The loss, with the new statistics and the network's output.

        Frozen weights are not among `parameters`, so no gradient is computed for their blocks.
        If every stream is frozen, the batch may hold their pooled features in place of crops.
        """
        crops, labels, mask = batch
        key = jax.random.fold_in(jax.random.key(self.config.seed), state.step)
        network = self.network(parameters, state)
        out = (
            Output(*network.classify(crops, key), {})
            if isinstance(crops, dict)
            else network(crops, mask, key)
        )
        after = network.weights(nnx.BatchStat)
        statistics = {name: after[name] for name in state.statistics}
        return (self.loss or self._papers_loss)(out, labels, mask), (statistics, out)

    def _papers_loss(self, out: Output, labels: Labels, mask: Mask) -> Scalar:
        train = self.config.train
        return multi_head_loss(out.logits, labels, mask, train.label_smoothing, train.stream_weight)

    def __call__(self, state: State, batch: Batch, learning_rate: Scalar) -> tuple[State, Scalar]:
        differentiate = jax.value_and_grad(self.objective, has_aux=True)
        (loss, (statistics, _)), gradients = differentiate(state.parameters, state, batch)
        return self.update(state, batch, learning_rate, loss, statistics, gradients), loss

    def update(
        self,
        state: State,
        batch: Batch,
        learning_rate: Scalar,
        loss: Scalar,
        statistics: Weights,
        gradients: Weights,
    ) -> State:
        chain = self.chain(learning_rate)
        updates, moments = chain.update(
            gradients,
            _from_leaves(jax.eval_shape(chain.init, state.parameters), state.optimizer),
            state.parameters,
            # For the optimisers that search along a line, or that follow the loss:
            value=loss,
            grad=gradients,
            value_fn=lambda parameters: self.objective(parameters, state, batch)[0],
        )
        parameters: Any = optax.apply_updates(state.parameters, updates)
        average = state.average
        if decay := self.config.train.average_decay:
            # This share leaves nothing of the first weights in the average, however short the run.
            share = (1 - decay) / -jnp.expm1((state.step + 1) * float(np.log(decay)))
            average = optax.incremental_update(parameters | statistics, average, share)  # type: ignore[assignment]
        leaves = _plain_leaves(moments)
        return State(state.step + 1, parameters, statistics, state.frozen, leaves, average)

    def sharded(self, mesh: Mesh) -> Callable[[State, Batch, float], tuple[State, Scalar]]:
        """The step with its batch divided among the devices. It consumes the state."""
        copies, rows = devices.replicated(mesh), devices.by_rows(mesh)
        return devices.jit(
            self.__call__,
            mesh,
            in_shardings=(copies, rows, copies),
            out_shardings=copies,
            donate_argnums=0,
        )


def _is_key(leaf: Any) -> bool:
    """Some optimisers hold a random key, which NumPy cannot."""
    return jnp.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key)


def _plain_leaves(tree: Any) -> list[Array]:
    return [jax.random.key_data(x) if _is_key(x) else x for x in jax.tree.leaves(tree)]


def _from_leaves(template: Any, leaves: list[Array]) -> Any:
    tree = jax.tree.unflatten(jax.tree.structure(template), leaves)
    return jax.tree.map(
        lambda t, x: jax.random.wrap_key_data(x) if _is_key(t) else x, template, tree
    )
