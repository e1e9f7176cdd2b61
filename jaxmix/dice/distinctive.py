"""The faces by which people can tell one die of a mixture from the others."""

from collections.abc import Iterator
from typing import Any

import numpy as np


def distinctive(weights: Any, probabilities: Any, top: int) -> Iterator[np.ndarray]:
    """For each die p, up to `top` faces with the most p log(p / q), where q is the mean die.

    A die that is the whole population has no such faces, and gets its likeliest ones.

    >>> list(distinctive([0.5, 0.5], [[0.6, 0.3, 0.1], [0.6, 0.1, 0.3]], top=2))
    [array([1]), array([2])]
    """
    weights, dice = np.asarray(weights), np.asarray(probabilities)
    overall, alone = weights @ dice, np.count_nonzero(weights) == 1
    for weight, die in zip(weights, dice, strict=True):
        faces = np.flatnonzero((die > (0 if alone else overall)) & (weight > 0))
        score = die[faces] if alone else die[faces] * np.log(die[faces] / overall[faces])
        yield faces[np.argsort(-score, kind="stable")[:top]]
