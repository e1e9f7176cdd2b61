"""The exact transportation problem, by successive shortest paths."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

_NEGLIGIBLE = 1e-14


class _Paths(NamedTuple):
    """The distance of each source and sink from the supply that is left, and the step before."""

    to_source: Array
    to_sink: Array
    before_source: Array
    before_sink: Array
    improved: Array


def _shortest_paths(reduced: Array, flow: Array, supply: Array) -> _Paths:
    """Bellman-Ford: any source leads to any sink, and a sink leads back along a flow, for free."""

    def relax(old: _Paths) -> _Paths:
        forward = old.to_source[:, None] + reduced
        to_sink = jnp.minimum(old.to_sink, forward.min(0))
        backward = jnp.where(flow > _NEGLIGIBLE, to_sink[None], jnp.inf)
        closer = backward.min(1) < old.to_source
        return _Paths(
            jnp.where(closer, backward.min(1), old.to_source),
            to_sink,
            jnp.where(closer, backward.argmin(1), old.before_source),
            jnp.where(to_sink < old.to_sink, forward.argmin(0), old.before_sink),
            closer.any(),
        )

    sources, sinks = flow.shape
    start = _Paths(
        jnp.where(supply > _NEGLIGIBLE, 0.0, jnp.inf),
        jnp.full(sinks, jnp.inf),
        jnp.full(sources, -1),
        jnp.zeros(sinks, int),
        jnp.bool(True),
    )
    return jax.lax.while_loop(lambda paths: paths.improved, relax, start)


def _route(paths: _Paths, sink: Array) -> tuple[Array, Array]:
    """The source at which the path to `sink` starts, and its edges: 1 forward, -1 backward."""

    def step_back(state: tuple[Array, Array]) -> tuple[Array, Array]:
        source, edges = state
        sink = paths.before_source[source]
        earlier = paths.before_sink[sink]
        return earlier, edges.at[source, sink].add(-1).at[earlier, sink].add(1)

    last = paths.before_sink[sink]
    edges = jnp.zeros((len(paths.to_source), len(paths.to_sink))).at[last, sink].set(1)
    return jax.lax.while_loop(lambda s: paths.before_source[s[0]] >= 0, step_back, (last, edges))


def transport_cost(supply: Array, demand: Array, cost: Array) -> Array:
    """The least Σ flow × cost over flows with row sums `supply` and column sums `demand`."""
    valid = jnp.isfinite(cost.sum() + supply.sum() + demand.sum())

    def augment(state: tuple[Array, ...]) -> tuple[Array, ...]:
        flow, reduced, supply, demand = state
        paths = _shortest_paths(reduced, flow, supply)
        sink = jnp.argmin(jnp.where(demand > _NEGLIGIBLE, paths.to_sink, jnp.inf))
        source, edges = _route(paths, sink)
        undone = jnp.where(edges < 0, flow, jnp.inf).min()
        amount = jnp.minimum(jnp.minimum(supply[source], demand[sink]), undone)
        # Moving the potentials keeps every cost at least 0, so that rounding cannot make a cycle.
        to_source, to_sink = (jnp.minimum(x, paths.to_sink[sink]) for x in paths[:2])
        return (
            flow + amount * edges,
            jnp.maximum(reduced + to_source[:, None] - to_sink[None], 0.0),
            supply.at[source].add(-amount),
            demand.at[sink].add(-amount),
        )

    def unfinished(state: tuple[Array, ...]) -> Array:
        return valid & (state[2].max() > _NEGLIGIBLE) & (state[3].max() > _NEGLIGIBLE)

    start: tuple[Array, ...] = (jnp.zeros_like(cost), cost - cost.min(), supply, demand)
    flow = jax.lax.while_loop(unfinished, augment, start)[0]
    return jnp.where(valid, jnp.sum(flow * cost), jnp.nan)
