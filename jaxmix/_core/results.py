"""What every estimator returns."""

import enum
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.display import Page
from jaxmix._core.layouts import by_row, public_name, spread_out
from jaxmix._core.records import Record, label, static
from jaxmix._core.text import counted

M = TypeVar("M")
T = TypeVar("T")


class Status(enum.IntEnum):
    """How a fit ended. The codes are fixed; from `NOT_IDENTIFIED` on, see `message` first."""

    OK = 0
    FEWER_COMPONENTS = 1
    NOT_CONVERGED = 2
    NOT_IDENTIFIED = 3
    MODEL_REJECTED = 4
    INVALID_DATA = 5

    @property
    def message(self) -> str:
        """What the status means, and what to do about it."""
        return _MESSAGES[self]


_MESSAGES = {
    Status.OK: "The fit converged.",
    Status.FEWER_COMPONENTS: "The answer is valid, but the data support fewer components than "
    "asked for. The spare ones have weight 0; a smaller k gives the same fit.",
    Status.NOT_CONVERGED: "The solver stopped early. Raise max_steps or loosen tolerance.",
    Status.NOT_IDENTIFIED: "The data cannot answer this question. Lower k, or observe each unit "
    "more often: k components need 2k-1 observations of some unit.",
    Status.MODEL_REJECTED: "No mixture of this family fits the data. Check that a unit's "
    "observations are independent, and that their number says nothing about its type.",
    Status.INVALID_DATA: "The data are malformed or empty. Call the function on this data set "
    "alone, outside jit and vmap, for an error that names the row.",
}


def tally(status: Any) -> str:
    """How many ended in each way.

    >>> tally([0, 2, 0])
    '2 OK, 1 NOT_CONVERGED'
    """
    counts = enumerate(np.bincount(np.ravel(status)))
    return ", ".join(f"{count:,} {Status(code).name}" for code, count in counts if count)


def _verdict(status: Any) -> str:
    if np.ndim(status):
        return f"Status: {tally(status)}"
    only = Status(int(status))
    return "Status: OK" if only is Status.OK else f"Status: {only.name}. {only.message}"


class Outcome(Record):
    """A result with a `status` for each member of its batch."""

    def ranks(self) -> Iterator[int]:
        n_batch_axes = jnp.ndim(vars(self)["status"])
        return (jnp.ndim(leaf) - n_batch_axes for leaf in jax.tree.leaves(self))

    def _page(self) -> Page:
        # The other fields of an outcome have one shape.
        fields = self.replace(status=None)
        rows = by_row(fields, np.shape(jax.tree.leaves(fields)[0]))
        return [public_name(type(self)), *rows, _verdict(vars(self)["status"])]


class Fit(Outcome, Generic[M]):
    """A fitted mixture. For a batch of data sets, every field has the batch's leading axes."""

    mixture: M
    log_likelihood: Array
    status: Array
    diagnostics: dict[str, Array]
    unidentified: str | None = static(default=None)
    """Why the mixture's own parameters have no bootstrap interval, if they have none."""
    unshrunk: Callable[[Any], Any] | None = static(default=None)
    """For an estimator that trades bias for variance, the same one without that bias. Resamples
    cannot see the bias, so the default interval is built on this one's."""
    groups: Any = label()
    """The label of each data set, where the batch was made with `by=`."""
    items: Any = label()
    """The label of each face, for dice."""

    def _page(self) -> Page:
        mixture: Any = self.mixture
        if shape := np.shape(self.status):
            names = np.array([status.name for status in Status], object)[np.asarray(self.status)]
            likelihoods = np.asarray(self.log_likelihood)
            return [
                f"Fit of {mixture._title()}",
                *by_row(
                    spread_out(mixture),
                    shape,
                    self.groups,
                    log_likelihood=likelihoods,
                    status=names,
                ),
                *self._set_aside(),
                _verdict(self.status),
            ]
        return [
            f"Fit of {mixture._title()}",
            *mixture._components(self.items),
            *self._set_aside(),
            f"Log-likelihood: {self.log_likelihood:,.2f}",
            _verdict(self.status),
        ]

    def _set_aside(self) -> list[str]:
        """A line on the units that the estimate leaves out, if there are any."""
        units = np.nansum(self.diagnostics.get("outliers", 0))
        return [f"Set aside as far from every component: {counted(units, 'unit')}"] if units else []


def fit_status(weights: Array, converged: Array | bool = True) -> Array:
    """The status of a fit that gave an answer."""
    complete = jnp.where(jnp.all(weights > 0), Status.OK, Status.FEWER_COMPONENTS)
    return jnp.where(converged, complete, Status.NOT_CONVERGED).astype(jnp.int32)


def fail(result: T, where: Any, status: Status) -> T:
    """Turn the floats of `result` to NaN `where` true, and set its status if it has one."""

    def blank(leaf: Any) -> Any:
        floating = jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
        return jnp.where(where, jnp.nan, leaf) if floating else leaf

    blanked = jax.tree.map(blank, result)
    if isinstance(blanked, Outcome):
        blanked = blanked.replace(
            status=jnp.where(where, jnp.int32(status), vars(blanked)["status"])
        )
    return blanked  # type: ignore[no-any-return]
