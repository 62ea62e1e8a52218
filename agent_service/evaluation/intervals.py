"""Confidence intervals of a mean."""

import math

import numpy as np
from scipy.special import stdtrit

from stepwire.core.arrays import Floats


def interval(samples: Floats) -> list[float] | None:
    """Student's 95% interval. Samples that are all equal have none: they show no spread, and yet
    cannot rule out a rare exception.
    """
    if np.ptp(samples) <= 1e-12 * abs(samples[0]):
        return None
    mean = samples.mean()
    around_zero = interval_of(len(samples), 0.0, np.square(samples - mean).sum())
    return around_zero and [mean + end for end in around_zero]


def interval_of(count: float, total: float, squares: float) -> list[float] | None:
    """The same, from the samples' count, their sum, and the sum of their squares."""
    if (scatter := squares - total**2 / count) <= 1e-12 * squares:
        return None
    half = stdtrit(count - 1, 0.975) * math.sqrt(scatter / (count - 1) / count)
    return [total / count - half, total / count + half]
