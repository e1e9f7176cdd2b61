"""The shapes that the default distribution averages, their priors, and where their fits start."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.coins.cells import Cells
from jaxmix.numerics.quadrature import gauss_quadrature, recurrence
from jaxmix.numerics.ranking import sort_order

# B is a beta, S a free spike, and Z and O are spikes at zero and one. The digits name a start:
# 31 is the first of the three spikes that share a pilot's moments, and N and W are its mean with a
# narrower and a wider spread.
SHAPES = (
    "S11",
    "S21 S22",
    "S31 S32 S33",
    "S41 S42 S43 S44",
    "B11",
    "B11 Z",
    "B11 O",
    "B11 Z O",
    "B11 S31",
    "B11 S32",
    "B11 S33",
    "B21 B22",
    "BN BW",
    "B21 B22 Z",
    "B11 S31 S33",
    "B31 B32 B33",
)
_N_FREE = {"B": 3, "S": 2, "Z": 1, "O": 1}
_PARTS = sorted((part, lane) for lane, shape in enumerate(SHAPES) for part in shape.split())
_KINDS = ["".join(part[0] for part in shape.split()) for shape in SHAPES]
N_BETAS = "".join(_KINDS).count("B")
OWNERS = np.arange(len(SHAPES))[:, None] == np.array([[lane for _, lane in _PARTS]])
"""Shapes by parts."""

_FREE = np.arange(3)[:, None] < np.array([[_N_FREE[part[0]] for part, _ in _PARTS]])
_OWNED = (OWNERS[:, None] & _FREE[None]).reshape(len(SHAPES), -1)
N_PARAMETERS = _OWNED.sum(1) - 1
# Each shape's parameters come first, as places in the flattened parts.
_PLACES = np.argsort(~_OWNED, axis=1, kind="stable")[:, : N_PARAMETERS.max() + 1]
_USED = np.take_along_axis(_OWNED, _PLACES, 1)
_ROLES = np.where(_USED, _PLACES // len(_PARTS), -1).T
IS_WEIGHT, IS_SPREAD = _ROLES == 0, _ROLES == 2

# Simpler shapes are likelier, and exact spikes inside (0, 1) less so. Repeats share one prior.
LOG_PRIOR = -0.4 * N_PARAMETERS - np.array(
    [2 * ("S" in x) + np.log(_KINDS.count(x)) for x in _KINDS]
)


def in_lanes(parts: Array) -> Array:
    """From (weight, mean, spread) by parts to shapes by parameters. Further axes are kept."""
    flat = parts.reshape(-1, *parts.shape[2:])
    return flat[_PLACES] * np.expand_dims(_USED, tuple(range(2, parts.ndim)))


def in_parts(point: Array) -> Array:
    """From parameters by shapes to (weight, mean, spread) by parts."""
    source = np.zeros(_FREE.size, int)
    source[_PLACES[_USED]] = np.flatnonzero(_USED)
    fixed = np.array([[part == "O" for part, _ in _PARTS]]) * 1.0
    return jnp.where(_FREE, point.T.ravel()[source].reshape(_FREE.shape), fixed)


def starts(weights: Array, biases: Array, cells: Cells) -> Array:
    """(Weight, mean, spread) by parts, from the spikes that share a pilot's moments."""
    mean = (weights @ biases).clip(1e-9, 1 - 1e-9)
    most = mean * (1 - mean)
    spread = (weights @ (biases - mean) ** 2 / most).clip(1e-3 * most, 0.9)
    unit = jnp.sqrt(spread * most)
    powers = jnp.stack([((biases - mean) / unit) ** j for j in range(8)])
    alphas, betas = recurrence((powers @ weights)[:, None])

    # One lane for each number of spikes. Those that it does not want lie apart, far to the right.
    unwanted = np.arange(4)[:, None] >= np.array([[2, 3, 4]])
    alphas = jnp.where(
        unwanted, np.array([[0], [0], [2e3], [3e3]]), jnp.nan_to_num(alphas).clip(-1e3, 1e3)
    )
    betas = jnp.where(unwanted, 1e-6, jnp.where(betas > 1e-6, betas, 1e-6))
    shares, nodes = gauss_quadrature(alphas, betas)
    order = jnp.stack([sort_order(lane) for lane in nodes.T], axis=1)
    shares, nodes = (jnp.take_along_axis(x, order, 0) for x in (shares, mean + unit * nodes))
    nodes = nodes.clip(0.05 * mean, 0.95 + 0.05 * mean)

    named: dict[str, Any] = {
        "11": (1, mean, spread),
        "N": (1, mean, spread / 4),
        "W": (1, mean, jnp.sqrt(spread)),
    }
    # A spike at an end can explain no more coins than those that never show the other side.
    for end, other in [("Z", cells.heads), ("O", cells.tails)]:
        named[end] = jnp.minimum(0.1, cells.shares @ (other == 0)), 0, 0
    for k in (2, 3, 4):
        for j in range(k):
            named[f"{k}{j + 1}"] = shares[j, k - 2], nodes[j, k - 2], spread / (2 * k)
    rows = [list(named).index(part[1:] or part) for part, _ in _PARTS]
    return jnp.array(list(named.values()))[np.array(rows)].T
