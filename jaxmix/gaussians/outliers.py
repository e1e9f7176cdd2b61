"""Telling wild points from a component.

The background of `frames.py` takes the points that neither component wants. But enough wild points
claim a component, and leave the other to cover both groups. So where the lighter component lies far
outside the heavier one, the fit is tried without it, and the reading with more evidence is kept.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.frames import HALOS, Frames, Refined, refine, survey
from jaxmix.gaussians.isotropic import dependent_column, isotropic_position
from jaxmix.gaussians.maximum import Settings, fit_maximum
from jaxmix.gaussians.mixture import Mixture
from jaxmix.gaussians.search import by_chance
from jaxmix.gaussians.seldom import only_if
from jaxmix.numerics.definite import product
from jaxmix.numerics.devices import in_turn
from jaxmix.numerics.lanes import select

_MOST_ROUNDS = 20  # each takes off the farthest scale of wild points
_OUTSIDE = 25.0  # the mean squared length, beyond the usual d, of points that are 5 deviations out
# Nats for each unit of a far cluster, which it has at 50 of its deviations. With no cap, three
# missing-value codes of 10^30 would outweigh any two groups.
_MOST_COMPACT = 3.0
_SOLID = 0.15  # nats a unit, as two groups 4 deviations apart gain: such a cluster is not doubted
_BACKGROUND = 0.1  # the weight that it starts from
_PRICE = 8.0  # nats that it must gain, as one point 6 deviations out of a thousand gives it
_PEAKED = 1.3  # times a Gaussian's kurtosis, as when 40% of the points are scattered widely
_ROUGH = 0.1  # nats; the climb that follows does the rest
_UNSETTLED = 0.05  # squared changes in the chances of being wild, beyond which the fit is repeated
_NEGLIGIBLE = 1e-4  # the share of a variance that the floor may add


class Answer(NamedTuple):
    mixture: Mixture
    log_likelihood: Array
    converged: Array
    diagnostics: dict[str, Array]


class _Reading(NamedTuple):
    """A fit of some of the rows, and what it says of all of them. Evidence is in nats."""

    answer: Answer
    claim: Array
    """The evidence for its two components, against one."""
    stake: Array
    """What another reading must claim to replace it."""
    tame: Array
    """Each row's chance of belonging to a component."""
    settled: Array
    """Whether those are the chances that it was fitted with."""


def _spread(frames: Frames, inner: Array) -> tuple[Array, Array]:
    """The mean and factor of the other component, in the frame of component `inner`."""
    whitening, gap = frames.whitenings[inner], frames.means[1 - inner] - frames.means[inner]
    return product(whitening, gap[:, None])[:, 0], product(whitening, frames.factors[1 - inner])


def _doubt(frames: Frames, m: Array) -> tuple[Array, Array]:
    """Whether the lighter component may be wild points, and the evidence that it is a cluster.

    Wild points that fill the space between the rest and twice their mean have the squared
    distance 3, in their own variances. The evidence is what a cluster gains by being more compact.
    """
    gap, spread = _spread(frames, jnp.argmax(frames.weights))
    d, squared, units = len(gap), jnp.sum(gap**2), frames.weights.min() * m
    distance = squared / (1 + jnp.sum(product(gap[None], spread) ** 2) / squared)
    compact = jnp.clip(jnp.log((1 + distance) / 4) / 2, 0.0, _MOST_COMPACT)
    evidence = jnp.where(units > 1.5, (units - 1) * compact, -jnp.inf)
    outside = squared + jnp.sum(spread**2) > d + _OUTSIDE
    return outside & (evidence < _SOLID * m) & (m - units > 2 * (d + 1)), evidence


def _is_lopsided(frames: Frames) -> Array:
    """Whether one component is so much wider than the other that wild points may hide in it."""
    widths = [jnp.sum(_spread(frames, jnp.array(j))[1] ** 2) for j in range(2)]
    return jnp.maximum(*widths) > frames.means.shape[1] + _OUTSIDE


class _Case(NamedTuple):
    """Why a fit is reviewed."""

    tied: Frames
    """The best fit with one covariance."""
    partial: Array
    """Whether rows were left out of the fit."""
    suspicious: Array
    thin: Array
    """Whether the floor shows in it."""
    pooled: Array
    """Whether the data gave no ground for two covariances."""


class _Review(NamedTuple):
    free: Frames
    """With no prior and no floor."""
    final: Frames
    log_likelihood: Array
    on_floor: Array
    rows: Array
    """By blocks, each row's chance of either component, and of the heavier one."""


def _best_background(raw: Cloud, frames: Frames, case: _Case, tolerance: Array) -> Refined:
    """The best of EM without a background, and with one from three starts.

    A wide component may be a group and the wild points around it, or two groups' heavy tails. So
    the other starts are that component narrowed until its first halo takes its place, and the tied
    fit.
    """
    volumes = jnp.log(frames.factors.diagonal(0, 1, 2)).sum(1)
    by = jnp.where(jnp.arange(2) == jnp.argmax(volumes), HALOS[0], 1.0)[:, None, None]
    narrowed = frames._replace(factors=frames.factors / by, whitenings=frames.whitenings * by)
    starts = jax.tree.map(lambda *x: jnp.stack(x), frames, frames, narrowed, case.tied)
    wild = case.suspicious
    has_background, hiding = np.arange(4) > 0, wild & _is_lopsided(frames)

    def run(entry: tuple[Frames, Array, Array]) -> Refined:
        return refine(raw, entry[0], entry[1], tolerance, wanted=entry[2])

    wanted = jnp.stack([~case.partial, wild, hiding, hiding])
    found = jax.lax.map(run, (starts, _BACKGROUND * has_background, wanted))
    # Where the halos take a component's place, it is free to fit noise elsewhere.
    prices = _PRICE * has_background + by_chance(raw.dimension, tied=False) * (np.arange(4) > 1)
    # A background that starves a component, or holds most of the data, has taken the place of one.
    few = jnp.minimum(2 * (raw.dimension + 1) / raw.counts.sum(), frames.weights.min() / 2)
    starved = found.frames.weights.min(1) < few
    usurping = has_background & ~case.partial & (starved | (found.halos.sum(1) > 0.5))
    best = jnp.nanargmax(jnp.where(usurping, -jnp.inf, found.log_likelihood - prices))
    return jax.tree.map(lambda x: x[best], found)  # type: ignore[no-any-return]


def _unfloored(floored: Frames, refined: Refined, tied: Array, pooled: Array) -> Frames:
    """The refined components, except that one on tied values keeps the floor."""
    pooled = tied | (pooled & refined.collapsed.any())
    collapsed = jnp.where(pooled, refined.collapsed.all(), refined.collapsed)[:, None, None]
    new = select(pooled, refined.frames.pooled(), refined.frames)
    return new._replace(
        factors=jnp.where(collapsed, floored.factors, new.factors),
        whitenings=jnp.where(collapsed, floored.whitenings, new.whitenings),
    )


@jax.jit
def _review(wanted: Array, raw: Cloud, old: _Review, case: _Case, settings: Settings) -> _Review:
    """Refine a fit on all the rows, with a background and without the floor."""
    tolerance = jnp.where(case.thin, settings.tolerance, _ROUGH)

    def review() -> _Review:
        refined = _best_background(raw, old.free, case, tolerance)
        heavier, doubted = jnp.argmax(refined.frames.weights), _doubt(old.free, raw.counts.sum())[0]

        def chances(x: Array, _: Array) -> Array:
            own = refined.chances(refined.frames.seen(x)[1])[0]
            # Halos can take over one of two groups that the heavier component held. It must stay.
            held = jnp.maximum(own[heavier], doubted * old.free.in_heavier(x))
            return jnp.stack([own[0] + own[1], held]).astype(old.rows.dtype)

        lifted = _unfloored(old.final, refined, settings.tied, case.pooled)
        final = select(case.thin, lifted, old.final)
        on_floor = old.on_floor & (refined.collapsed | ~case.thin)
        log_likelihood = survey(raw, final, raw.counts.sum())[0]
        return _Review(refined.frames, final, log_likelihood, on_floor, raw.map(chances))

    return jax.lax.cond(wanted, review, lambda: old)  # type: ignore[no-any-return]


def _read(
    raw: Cloud, tame: Array, init: Mixture | None, settings: Settings
) -> tuple[_Reading, Array, Array]:
    """Fit the `tame` rows. Also says if a component is in doubt, and gives the rows without it."""
    kept = raw._replace(counts=raw.counts * tame)
    units, m = kept.counts.sum(), raw.counts.sum()
    position = isotropic_position(kept)
    start = None if init is None else position.to_isotropic(init)
    peak, tied, shrinkage, evidence = fit_maximum(
        position.apply(kept).stored(), position, start, settings
    )
    frames = Frames.of(peak.mixture, position)
    log_likelihood, beyond, kurtosis = survey(raw, frames, units)

    suspicious = (beyond > 0) | (units < m) | _doubt(frames, units)[0] | _is_lopsided(frames)
    # One covariance cannot be lopsided, so many wild points widen it until none is far.
    suspicious = settings.regularized & (suspicious | settings.tied & (kurtosis > _PEAKED))
    thin = settings.lifted & (peak.floor_share(settings.floor).max() > _NEGLIGIBLE)
    on_floor = peak.on_floor(settings.floor)

    everything = jnp.ones((len(tame), 2, tame.shape[1]), tame.dtype)
    unreviewed = _Review(frames, frames, log_likelihood, on_floor, everything)
    case = _Case(Frames.of(tied, position), units < m, suspicious, thin, shrinkage == 1)
    wanted = (suspicious | thin) & jnp.isfinite(log_likelihood)
    free, final, log_likelihood, on_floor, rows = only_if(
        wanted, lambda: in_turn(_review)(wanted, raw, unreviewed, case, settings), unreviewed
    )

    # Far apart, two clusters make the columns look dependent, though they are not within either.
    independent = thin & jnp.any(jax.vmap(dependent_column)(free.factors) < 0, where=~on_floor)
    diagnostics = {
        "steps": peak.steps,
        "shrinkage": shrinkage,
        "outliers": jnp.sum(raw.counts * (tame < 0.5)),
        "on_floor": on_floor.any(),
        "dependent_column": jnp.where(independent, -1, position.dependent),
    }
    answer = Answer(final.mixture(), log_likelihood, peak.converged, diagnostics)

    remaining = jnp.sum(raw.counts * rows[:, 0])
    doubted, compact = _doubt(free, remaining)
    # The floor sets the likelihood of tied values, so that is no evidence.
    claim = jnp.where(on_floor.any(), 0.0, evidence)
    # A half-normal prior on the share of wild points keeps a wide component of 40% a component.
    rarity = (m - jnp.minimum(units, remaining)) ** 2 / (2 * m)
    valid = jnp.isfinite(log_likelihood) & (diagnostics["dependent_column"] < 0)
    settled = jnp.sum(raw.counts * (rows[:, 0] - tame) ** 2) < _UNSETTLED
    stake = jnp.where(doubted, compact, jnp.where(settled, claim, -jnp.inf))
    claim, stake = (jnp.where(valid, nats - rarity, -jnp.inf) for nats in (claim, stake))
    doubted &= settings.regularized & (jnp.sum(raw.counts * rows[:, 1]) < units - 0.5)
    return _Reading(answer, claim, stake, rows[:, 0], settled), doubted, rows[:, 1]


class _Rounds(NamedTuple):
    best: _Reading
    tame: Array
    """The rows for the next round; none, once there is no next round."""
    done: Array
    closing: Array
    """Whether the next round only repeats the best reading, on the rows that it calls tame."""
    freed: Array
    """Whether a tied fit is exploring with two covariances, since one cannot hold wild points."""
    going: Array


def fit_tame(raw: Cloud, init: Mixture | None, settings: Settings) -> Answer:
    """The best reading of the data. Most data, and all under `"mle"`, take one round."""
    everything = jnp.ones(raw.counts.shape, jnp.float32)  # half the memory, and digits enough

    @jax.jit
    def read(tame: Array, tied: Array) -> tuple[_Reading, Array, Array]:
        return _read(raw, tame, init, settings._replace(tied=tied))

    def once(old: _Rounds) -> _Rounds:
        new, doubted, rest = read(old.tame, settings.tied & (old.closing | ~old.freed))
        bar = jnp.where(old.closing, -jnp.inf, old.best.stake)
        promising, last = (old.done == 0) | (new.claim > bar), old.done == _MOST_ROUNDS
        # A claim that rests on the wrong rows must settle before it replaces a sound reading.
        best = select(promising & (new.settled | doubted | last | jnp.isinf(bar)), new, old.best)
        unfinished = ~new.settled & (promising | new.answer.diagnostics["on_floor"])
        exploring = (doubted | unfinished) & ~old.closing & ~last
        closing = ~exploring & ~old.closing & (~best.settled | old.freed)
        tame = jnp.where(exploring, jnp.where(doubted, rest, new.tame), best.tame)
        # In a batch, a member that is done gets no data, so that it costs nothing.
        going = exploring | closing
        following = _Rounds(best, tame * going, old.done + 1, closing, old.freed, going)
        afresh = start._replace(freed=jnp.array(True))
        return select(settings.tied & going & ~old.freed, afresh, following)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(read, everything, settings.tied)[0])
    no = jnp.array(False)
    start = _Rounds(
        blank._replace(stake=blank.stake - jnp.inf), everything, jnp.array(0), no, no, ~no
    )
    return jax.lax.while_loop(lambda state: state.going, once, start).best.answer
