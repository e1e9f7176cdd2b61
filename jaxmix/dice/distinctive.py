"""The faces by which people can tell one die of a mixture from the others."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxmix._core.display import Table
from jaxmix._core.text import printable


def distinctive(weights: Any, probabilities: Any, top: int) -> Iterator[np.ndarray]:
    """For each die p, up to `top` faces with the most p log(p / q), where q is the mean die.

    A die that is the whole population has no such faces, and gets its likeliest ones.

    >>> list(distinctive([0.5, 0.5], [[0.6, 0.3, 0.1], [0.6, 0.1, 0.3]], top=2))
    [array([1]), array([2])]
    """
    weights, dice = np.asarray(weights), np.asarray(probabilities)
    overall, alone = weights @ dice, np.count_nonzero(weights) == 1
    for weight, die in zip(weights, dice, strict=True):
        faces = np.flatnonzero((die > (0 if alone else overall * (1 + 1e-12))) & (weight > 0))
        score = die[faces] if alone else die[faces] * np.log(die[faces] / overall[faces])
        yield faces[np.argsort(-score, kind="stable")[:top]]


def end_weights(segment: Any) -> np.ndarray:
    """The share of all rolls that comes from each end of a segment."""
    mean = np.asarray(segment.weights) @ np.asarray(segment.positions.biases)
    return np.array([1 - mean, mean])


def listed(heading: str, weights: Any, probabilities: Any, items: Any) -> Table:
    """A row for each die: its weight, under `heading`, and its most distinctive faces."""
    dice = np.asarray(probabilities)

    def row(j: int, faces: np.ndarray) -> list[Any]:
        names = (str(face) if items is None else printable(items[face], 16) for face in faces)
        return [j, weights[j], ", ".join(map("{} ({:.2g})".format, names, dice[j, faces]))]

    known = np.nan_to_num(weights, nan=1 / len(dice))  # two rolls give a segment no weights
    rows = (row(*die) for die in enumerate(distinctive(known, dice, top=4)))
    return Table(
        ["", heading, f"most distinctive of {dice.shape[1]:,} faces (chance)"], rows, len(dice)
    )
