"""Opening a model of either kind, and choosing its scorer. JAX is imported only if it is needed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from maskpad_jax import forks, tpu_slice
from maskpad_jax.config import PRECISIONS
from maskpad_jax.errors import InputError, require_choice
from maskpad_jax.inference import onnx_model
from maskpad_jax.inference.onnx_model import OnnxModel
from maskpad_jax.inference.scorer import Scorer
from maskpad_jax.io import storage
from maskpad_jax.model.model_file import Model

if TYPE_CHECKING:
    from jax.sharding import Mesh

    from maskpad_jax.inference.jax_scorer import FeatureMemo
    from maskpad_jax.model.ops.kernels import Compute


def open_model(path: storage.PathLike) -> Model:
    """A run folder, a model file, or an ONNX export."""
    is_export = storage.locate(path).suffix.lower() == onnx_model.SUFFIX
    return (OnnxModel if is_export else Model).load(path)


def scorer_for(
    model: Model,
    compute: Compute | None = None,
    mesh: Mesh | None = None,
    memo: FeatureMemo | None = None,
    precision: str = "auto",
) -> Scorer:
    """An export has its own. JAX's is by default on one device, by its quickest route."""
    require_choice("precision", precision, PRECISIONS)
    if isinstance(model, OnnxModel):
        if precision == "bfloat16":
            raise InputError(
                "An export has no bfloat16. Give its run, or convert that with --int8."
            )
        return model.scorer
    forks.require_own_threads()
    tpu_slice.keep_to_this_host()
    from maskpad_jax.inference.jax_scorer import JaxScorer
    from maskpad_jax.model import devices
    from maskpad_jax.model.ops.kernels import Compute

    compute, mesh = compute or Compute.choose(precision=precision), mesh or devices.lone_mesh()
    return JaxScorer(model.architecture, model.weights, compute, mesh, memo)
