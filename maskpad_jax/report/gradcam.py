"""Grad-CAM (Selvaraju et al., 2017) on each stream's final feature map."""

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from maskpad_jax.inference.jax_scorer import fold
from maskpad_jax.io import pictures
from maskpad_jax.io.pictures import Picture
from maskpad_jax.model import devices
from maskpad_jax.model.backbones.backbone import FINAL, widened
from maskpad_jax.model.model_file import Model
from maskpad_jax.model.network import DualStream
from maskpad_jax.model.ops.kernels import Compute
from maskpad_jax.model.shapes import Crops, Logits

OVERLAY_SIDE = 224


def grad_cam(
    network: DualStream, crops: Crops
) -> tuple[dict[str, Float[Array, "batch classes h w"]], Logits]:
    """For each stream and class, `relu(sum_k mean(d logit / d A_k) A_k)`; and the logits."""
    out, head = network(crops), network.architecture.deciding_head
    maps = {name: widened(found[FINAL]) for name, found in out.maps.items()}

    def total_logits(maps: dict[str, Array]) -> Array:
        """Samples are independent, so the gradient of their sum is each one's own."""
        pooled = network.pool({name: out.maps[name] | {FINAL: maps[name]} for name in maps})
        return network.classify(pooled)[0][head].sum(0)

    slopes = jax.jacrev(total_logits)(maps)
    weighted = {
        name: jnp.einsum(
            "cnk,nhwk->nchw", slopes[name].mean((2, 3)), maps[name], precision="highest"
        )
        for name in maps
    }
    return jax.tree.map(jax.nn.relu, weighted), out.logits[head]


class Explainer:
    def __init__(self, model: Model) -> None:
        self._architecture = model.architecture
        mesh = devices.lone_mesh()
        weights = devices.put_copies(model.weights, mesh)
        self._network = fold(model.architecture, Compute.choose(), weights)
        self._grad_cam = devices.jit(grad_cam, mesh)

    def overlays(self, crop: Picture, label: str) -> tuple[str, dict[str, Picture]]:
        """Each stream's evidence for a class, drawn on the crop, and the name of that class.

        For an attack that is not one of the model's classes, it is the likeliest attack class.
        """
        heats, logits = jax.device_get(self._grad_cam(self._network, crop[None]))
        classes = self._architecture.classes
        target = classes.index(label) if label in classes else 1 + int(logits[0, 1:].argmax())
        return classes[target], {
            s: _overlay(crop, heats[s][0, target]) for s in self._architecture.streams
        }


def enlarged(crop: Picture) -> Picture:
    return pictures.resize(crop, OVERLAY_SIDE, OVERLAY_SIDE)


def _overlay(crop: Picture, heat: np.ndarray) -> Picture:
    heat = cv2.resize(heat / (heat.max() or 1), (OVERLAY_SIDE, OVERLAY_SIDE))
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
    return cv2.addWeighted(enlarged(crop), 0.55, colours, 0.45, 0)
