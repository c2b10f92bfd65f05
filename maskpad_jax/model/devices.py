"""One mesh with one `data` axis, which serves a single CPU and a TPU pod alike."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from maskpad_jax.model.kernels import DATA_AXIS


def data_mesh(devices: Sequence[jax.Device] | None = None) -> Mesh:
    """Devices are in order of host, so that each host feeds one run of rows.

    The axis is Auto because Explicit axes break convolution gradients and dropout.
    """
    ordered = sorted(devices or jax.devices(), key=lambda device: (device.process_index, device.id))
    return Mesh(np.array(ordered), (DATA_AXIS,), axis_types=(AxisType.Auto,))


def lone_mesh(backend: str | None = None) -> Mesh:
    """One device of this host, for work that the others take no part in."""
    return data_mesh(jax.local_devices(backend=backend)[:1])


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_rows(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(DATA_AXIS))


def own_rows(batch_size: int, mesh: Mesh) -> range:
    """This host's rows of a batch that is padded at its tail to divide among the devices.

    Rows from `batch_size` on are padding.
    """
    per_device = -(-batch_size // mesh.size)
    first = list(mesh.devices.flat).index(mesh.local_devices[0])
    return range(first * per_device, (first + len(mesh.local_devices)) * per_device)


def put_rows(rows: Any, mesh: Mesh) -> Any:
    """Makes a global batch from each host's `own_rows`."""
    return jax.make_array_from_process_local_data(by_rows(mesh), rows)


def put_copies(tree: Any, mesh: Mesh) -> Any:
    """Copies arrays that every host holds to all of the devices."""
    return jax.make_array_from_process_local_data(replicated(mesh), jax.tree.map(np.asarray, tree))
