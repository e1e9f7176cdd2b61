"""What every figure needs: an axis, one mixture to draw, and labels that stay text."""

from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import jax
import numpy as np

from jaxmix._core.layouts import public_name
from jaxmix._core.records import Record
from jaxmix._core.results import Fit
from jaxmix._core.text import printable

if TYPE_CHECKING:
    import matplotlib.axes

Axes: TypeAlias = "matplotlib.axes.Axes"
R = TypeVar("R", bound=Record)

DATA = "#c9ced6"
INK = "#30343b"


def axis(ax: "Axes | None", height: float = 4.0) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(6.8, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(label: Any) -> str:
    """Matplotlib reads `$` as mathematics, and leaves labels that start with `_` out of legends."""
    text = printable(label, most=40).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text


def legend(ax: Axes, title: str | None = None) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(title=title, loc="best", edgecolor="none", fontsize="small", alignment="left")


def note(ax: Axes, text: str) -> None:
    """Say what the figure leaves out, where the caller's own title does not go."""
    ax.set_title(text, loc="right", fontsize="small", color="grey")


def single(given: Any, kind: type[R], name: str) -> R:
    """The one `kind` that `given` is, or that it holds as a fit, with NumPy arrays."""
    found = given.mixture if isinstance(given, Fit) else given
    if not isinstance(found, kind):
        wanted, got = public_name(kind), public_name(type(found))
        raise ValueError(f"{name} must be {wanted} for this figure, not {got}")
    if shape := found.batch_shape:
        raise ValueError(f"{name} is a batch of shape {shape}; draw one member, such as {name}[0]")
    if np.isnan(getattr(found, "weights", 0.0)).any():
        raise ValueError(f"{name} has no estimate to draw; see the status of the fit")
    concrete: R = jax.tree.map(np.asarray, found)
    return concrete
