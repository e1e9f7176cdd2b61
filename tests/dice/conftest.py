import itertools

import numpy as np
import pytest

from jaxmix import dice


@pytest.fixture
def exact():
    """Every sequence of rolls, as often as 10^12 units would show it.

    `shape` and `n_faces` pad the data, so that tests can share a compilation.
    """

    def build(truth, aperture, shape, n_faces=None):
        every = np.array(list(itertools.product(range(truth.n_faces), repeat=aperture)))
        faces, counts = np.full(shape, -1), np.zeros(shape[0])
        faces[:, :aperture] = np.resize(every, (shape[0], aperture))
        counts[: len(every)] = 1e12 * truth.weights @ truth.probabilities[:, every].prod(2)
        return dice.rolls(faces, n_faces, counts=counts)

    return build
