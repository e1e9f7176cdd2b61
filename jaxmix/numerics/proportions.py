"""An interval for a proportion that holds even with no successes."""

from typing import Any

from jaxmix.numerics.precision import namespace


def score_interval(rate: Any, trials: Any, z: Any) -> tuple[Any, Any]:
    """Wilson's (1927) interval of z standard errors, with half a success of room on each side."""
    xp = namespace(rate, trials)

    def lower(rate: Any) -> Any:
        fewer = xp.maximum(rate * trials - 0.5, 0.0)
        spread = z * xp.sqrt(fewer * (1 - fewer / xp.maximum(trials, 0.5)) + z * z / 4)
        return fewer**2 / xp.maximum(trials, 0.5) / (fewer + z * z / 2 + spread)

    return lower(rate), 1 - lower(1 - rate)
