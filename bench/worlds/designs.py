"""The parts of a design that every family draws alike."""

import numpy as np

APERTURES = ("equal", "unequal", "heavy-tailed")


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def units(rng, most=10**7, least=20):
    return int(log_uniform(rng, least, most))


def weights(rng, k):
    """Even or lopsided, and never below 1%."""
    return 0.01 + (1 - 0.01 * k) * rng.dirichlet(np.full(k, rng.choice([0.3, 1.0, 5.0])))


def apertures(rng, kind, m, least, most):
    """How often each of m units is seen. Some unit is seen at least `least` times."""
    typical = int(log_uniform(rng, least, most))
    if kind == "equal":
        drawn = np.full(m, typical)
    elif kind == "unequal":
        drawn = log_uniform(rng, 1, typical + 1, m)
    else:
        drawn = np.ceil(rng.lognormal(np.log(typical) / 2, rng.uniform(1, 2), m)).clip(max=10**6)
    drawn[0] = max(drawn[0], least)
    return drawn.astype(np.int64)
