import itertools

import numpy as np
import pytest

from jaxmix import dice


@pytest.fixture
def exact():
    """Every sequence of rolls, as often as 10^12 units would show it."""

    def build(truth, aperture):
        faces = np.array(list(itertools.product(range(truth.n_faces), repeat=aperture)))
        counts = 1e12 * truth.weights @ truth.probabilities[:, faces].prod(2)
        return dice.rolls(faces, counts=counts)

    return build
