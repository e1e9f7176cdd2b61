"""Dice: the items that set each type apart."""

from typing import Any

import numpy as np

from jaxmix import dice
from jaxmix._core.faults import check_size
from jaxmix.dice.distinctive import distinctive, end_weights
from jaxmix.plot._axes import INK, Axes, axis, legend, literal, note, single

_MOST_TYPES = 10


def items(fit: Any, top: int = 8, *, ax: "Axes | None" = None) -> Axes:
    """Each type's most distinctive items: their chance for that type, and among all units.

    Args:
        fit: a fit of dice, whose `items` name the faces, or a mixture. A segment shows its ends.
        top: the most items to show for a type.
        ax: the axis to draw on.
    """
    top = check_size("top", top, most=100)
    headings, weights, probabilities = _types(fit)
    overall, labels = weights @ probabilities, getattr(fit, "items", None)
    live = np.flatnonzero(weights)
    chosen = list(distinctive(weights, probabilities, top))
    shown = live[:_MOST_TYPES]

    ax = axis(ax, height=1.2 + 0.21 * sum(len(chosen[j]) + 1.6 for j in shown))
    row, ticks, names = 0.0, [], []
    for j in shown:
        faces, colour = chosen[j], f"C{j}"
        rows = row + 1 + np.arange(len(faces))
        place = ax.get_yaxis_transform()
        ax.text(0, row, headings[j], transform=place, color=colour, weight="bold", va="center")
        ax.barh(rows, probabilities[j, faces], 0.72, color=colour, alpha=0.8)
        if len(live) > 1:
            name = "Among all units" if j == shown[0] else None
            ax.plot(overall[faces], rows, "|", color=INK, markersize=8, mew=1.5, label=name)
        ticks += list(rows)
        names += [f"Face {face}" if labels is None else literal(labels[face]) for face in faces]
        row += len(faces) + 1.6

    ax.set_yticks(ticks, names, fontsize="small")
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set(xlabel="Chance that a roll shows the item", ylim=(row - 0.7, -0.7))
    legend(ax)
    if len(live) > len(shown):
        note(ax, f"The first {len(shown)} of {len(live)} types")
    return ax


def _types(fit: Any) -> tuple[list[str], Any, Any]:
    if isinstance(getattr(fit, "mixture", fit), dice.Segment):
        segment = single(fit, dice.Segment, "fit")
        return ["Position 0", "Position 1"], end_weights(segment), segment.ends
    mixture = single(fit, dice.Mixture, "fit")
    headings = [f"Type {j}: {100 * w:.3g}% of units" for j, w in enumerate(mixture.weights, 1)]
    return headings, mixture.weights, mixture.probabilities
