"""Distance in units in the last place: how many representable numbers lie between two."""

import numpy as np

__all__ = ["ULP_TYPES", "special_values_differ", "ulp_distance"]

# For the 8-bit floats and below, a few units are most of the range: those must be equal.
ULP_TYPES = frozenset({"float16", "bfloat16", "float32", "float64"})


def special_values_differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Where an infinity or a NaN faces anything but its like. No distance is defined there."""
    with np.errstate(invalid="ignore"):
        both_finite = np.isfinite(first) & np.isfinite(second)
        return ~(both_finite | (first == second) | (np.isnan(first) & np.isnan(second)))


def ulp_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Element by element, as uint64. The zeros are 0 apart, and so are any two NaNs."""
    sign = np.uint64(1 << (8 * first.itemsize - 1))
    a, b = (side.ravel().view(f"u{side.itemsize}").astype(np.uint64) for side in (first, second))
    size_a, size_b = a & ~sign, b & ~sign
    # Each magnitude is below 2**63, so their sum fits.
    distance = np.where(
        (a ^ b) & sign, size_a + size_b, np.maximum(size_a, size_b) - np.minimum(size_a, size_b)
    )
    with np.errstate(invalid="ignore"):
        distance[(np.isnan(first) & np.isnan(second)).ravel()] = 0
    return distance.reshape(first.shape)
