"""Student's t distribution, for whole degrees of freedom."""

from functools import lru_cache
from math import cos, pi, sin, sqrt, tan

__all__ = ["student_quantile"]

# Beyond this the quantile hardly moves, and what little it does errs on the wide side.
_MOST_DEGREES = 200


def _central_probability(angle: float, degrees: int) -> float:
    """P(|T| < sqrt(degrees) * tan(angle)), which is a finite series in cos(angle)."""
    odd = degrees % 2
    term, total = cos(angle) if odd else 1.0, 0.0
    for power in range(odd, degrees - 1, 2):
        total += term
        term *= cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + sin(angle) * total) * 2 / pi if odd else sin(angle) * total


@lru_cache(maxsize=256)
def student_quantile(tail: float, degrees: int) -> float:
    """The value that T exceeds with probability `tail`, which is below one half."""
    degrees = min(degrees, _MOST_DEGREES)
    low, high = 0.0, pi / 2
    for _ in range(60):
        middle = (low + high) / 2
        if _central_probability(middle, degrees) < 1 - 2 * tail:
            low = middle
        else:
            high = middle
    return sqrt(degrees) * tan(high)
