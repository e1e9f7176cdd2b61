"""What is kept of a column of results, in a fixed space and whatever order its chunks come in."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

MAX_BINS = 4096
QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}
STATISTICS = ("mean", "std", "mcse", "min", *QUANTILES, "max")


class Bins(NamedTuple):
    """Sorted values, grouped where their float64 patterns agree but for the last `shift` bits.

    `shift` is the least that leaves `MAX_BINS` groups, so it depends on the values alone.
    """

    shift: int
    lows: np.ndarray
    highs: np.ndarray
    counts: np.ndarray

    @classmethod
    def group(cls, shift: int, lows: np.ndarray, highs: Any = None, counts: Any = None) -> "Bins":
        """Group bins that are sorted by their `lows`, or sorted values alone."""
        if not len(lows):
            return cls(shift, lows, lows, np.empty(0, np.int64))
        bits = lows.view(np.uint64)
        changes = bits[1:] ^ bits[:-1]
        if len(changes) >= MAX_BINS:
            shift = max(shift, int(np.partition(changes, -MAX_BINS)[-MAX_BINS]).bit_length())
        starts = np.append(0, np.flatnonzero(changes >= np.uint64(1 << shift)) + 1)
        if counts is None:
            ends = np.append(starts[1:], len(lows))
            return cls(shift, lows[starts], lows[ends - 1], ends - starts)
        tops = np.maximum.reduceat(highs, starts)
        return cls(shift, lows[starts], tops, np.add.reduceat(counts, starts))

    def merge(self, other: "Bins") -> "Bins":
        lows, highs, counts = map(np.concatenate, zip(self[1:], other[1:], strict=True))
        order = np.argsort(lows, kind="stable")
        return self.group(max(self.shift, other.shift), lows[order], highs[order], counts[order])

    def quantile(self, level: float) -> float:
        """NumPy's default quantile, with each bin's values spread evenly from its low to high."""
        last = np.cumsum(self.counts) - 1
        ranks = np.column_stack([last - self.counts + 1, last]).ravel()
        values = np.column_stack([self.lows, self.highs]).ravel()
        return float(np.interp(level * last[-1], ranks, values))


class Summary(NamedTuple):
    """The finite values of one column in one chunk."""

    mean: float
    spread: float
    """The root of the mean squared deviation."""
    bins: Bins

    @classmethod
    def of(cls, values: np.ndarray) -> "Summary":
        finite = values[np.isfinite(values)]
        finite += 0.0  # -0.0 sorts with 0.0, but has other bits
        finite.sort()
        bins = Bins.group(0, finite)
        if not len(finite):
            return cls(0.0, 0.0, bins)
        scale = _scale(bins)
        finite /= scale
        finite -= (mean := finite.mean())
        spread = math.sqrt(np.square(finite, out=finite).mean())
        return cls(float(mean * scale), spread * scale, bins)


def _scale(bins: Bins) -> float:
    """A power of two near the largest value, so that squares neither overflow nor vanish."""
    return math.ldexp(0.5, math.frexp(max(-bins.lows[0], bins.highs[-1]))[1])


class Total:
    """The chunks of one column so far. Sums are exact, so their order changes no digit."""

    def __init__(self) -> None:
        self.bins = Summary.of(np.empty(0)).bins
        self.values = self.squares = Fraction(0)

    def add(self, part: Summary) -> None:
        count, mean = int(part.bins.counts.sum()), Fraction(part.mean)
        self.values += count * mean
        self.squares += count * (mean**2 + Fraction(part.spread) ** 2)
        self.bins = self.bins.merge(part.bins)

    def statistics(self, n_replicates: int) -> dict[str, float]:
        count = int(self.bins.counts.sum())
        found = dict.fromkeys(STATISTICS, math.nan)
        if count:
            found |= {name: self.bins.quantile(level) for name, level in QUANTILES.items()}
            found["mean"] = float(self.values / count)
            found["min"], found["max"] = float(self.bins.lows[0]), float(self.bins.highs[-1])
        if count > 1:
            variance = (self.squares - self.values**2 / count) / (count - 1)
            scale = _scale(self.bins)
            found["std"] = scale * math.sqrt(variance / Fraction(scale) ** 2)
            found["mcse"] = found["std"] / math.sqrt(count)
        return found | {"failures": n_replicates - count}
