"""Brings observations and rewards to a unit scale, by their running means and variances."""

import math
from collections.abc import Sequence

import numpy as np

from agent_service.core import inputs
from agent_service.core.images import SCREEN_SIDE, is_image
from agent_service.core.outliers import Fences
from agent_service.core.problem import Problem
from agent_service.neural.networks import Image, Inputs
from stepwire.core.arrays import Array, Batch, Floats
from stepwire.errors import LimitError

MAX_FEATURES = 1 << 17
_WIDEST = 10.0  # standard deviations; an infinite reading is put this far out


class Moments:
    """A running mean and variance of finite numbers (Chan, Golub and LeVeque, 1979)."""

    def __init__(self, *shape: int) -> None:
        self.sums = np.zeros((3, *shape))
        """For each element: the count, the mean, and the sum of squared deviations."""

    @property
    def mean(self) -> Floats:
        return self.sums[1]

    @property
    def variance(self) -> Floats:
        return self.sums[2] / np.maximum(self.sums[0], 1)

    def add(self, rows: Array) -> None:
        finite = np.isfinite(rows)
        self.sums[0] += finite.sum(axis=0)
        deviations = np.where(finite, rows - self.mean, 0)
        self.sums[1] += deviations.sum(axis=0) / np.maximum(self.sums[0], 1)
        self.sums[2] += (deviations * np.where(finite, rows - self.mean, 0)).sum(axis=0)


class Encoder:
    """Turns observations into a network's `Inputs`.

    Amounts and pixels are standardised. A category with over two values gets a feature for each.
    """

    def __init__(self, problem: Problem) -> None:
        leaves, facts = problem.observations.leaves, inputs.Inputs(problem.observations)
        own = problem.description.observations.leaves
        self._images = [at for at, leaf in enumerate(own) if is_image(leaf)]
        self._others = [at for at in range(len(leaves)) if at not in self._images]
        self.image_shapes = [leaves[at].shape for at in self._images]
        sizes = [leaf.size for leaf in leaves]
        is_number = np.repeat([at in self._others for at in range(len(leaves))], sizes)
        counts = np.where(facts.categorical, facts.high + 1, 0)[is_number].astype(np.int64)
        self.numbers = len(counts)
        """How many numbers `split` gives for each observation."""
        self._amounts, self._flags = np.flatnonzero(counts == 0), np.flatnonzero(counts == 2)
        self._categories = np.flatnonzero(counts > 2)
        ends = len(self._amounts) + len(self._flags) + np.cumsum([0, *counts[self._categories]])
        self._first_features, self.features = ends[:-1], int(ends[-1])
        """How many numbers `inputs` gives for each."""
        self.row_bytes = 4 * self.features + sum(map(math.prod, self.image_shapes))
        if self.features > MAX_FEATURES:
            raise LimitError(f"{facts.space} has over {MAX_FEATURES:,} inputs for a network")
        self._fences = Fences(facts.whole[is_number][self._amounts])
        self._moments = [Moments(len(self._amounts)), *(Moments(*s) for s in self.image_shapes)]
        self.refresh()

    def split(self, batch: Batch) -> tuple[Array, list[Array]]:
        """The observations' numbers as [row, number], and their images."""
        rows = len(batch[0])
        parts = [batch[at].reshape(rows, -1) for at in self._others] or [np.empty((rows, 0))]
        with np.errstate(over="ignore"):
            numbers = np.concatenate(parts, axis=1, dtype=np.float32)
        return numbers, [batch[at] for at in self._images]

    def inputs(self, numbers: Array, images: Sequence[Array]) -> Inputs:
        """Both may have any leading axes."""
        plain = len(self._amounts) == self.numbers
        encoded = ((numbers if plain else numbers[..., self._amounts]) - self._mean) * self._scale
        encoded.clip(-_WIDEST, _WIDEST, out=encoded)
        if not plain:
            amounts, flags = encoded, 2 * numbers[..., self._flags] - 1
            encoded = np.zeros((*numbers.shape[:-1], self.features), np.float32)
            encoded[..., : len(self._amounts) + len(self._flags)] = np.concat([amounts, flags], -1)
            hot = self._first_features + numbers[..., self._categories].astype(np.int64)
            np.put_along_axis(encoded, hot.clip(0, self.features - 1), 1, axis=-1)
        lead = numbers.shape[:-2]
        scales = ([np.broadcast_to(x, lead + x.shape) for x in pair] for pair in self._pixels)
        return Inputs(encoded, [Image(x, *pair) for x, pair in zip(images, scales, strict=True)])

    def observe(self, numbers: Array, images: Sequence[Array]) -> None:
        """Take observations into the statistics. Outliers count as readings at the fence."""
        amounts = numbers[:, self._amounts].astype(float)
        self._fences.add(amounts)
        self._moments[0].add(
            np.where(np.isinf(amounts), amounts, amounts.clip(*self._fences.limits))
        )
        for moments, image in zip(self._moments[1:], images, strict=True):
            moments.add(image)
        self.refresh()

    def arrays(self) -> dict[str, Array]:
        """Call `refresh` after writing to these."""
        return {f"moments.{at}": moments.sums for at, moments in enumerate(self._moments)}

    def refresh(self) -> None:
        amounts, *images = self._moments
        self._mean = amounts.mean.astype(np.float32)
        self._scale = _inverse_deviation(amounts.variance, 1e-4 * np.abs(amounts.mean))
        self._pixels = [*map(_pixel_scales, images)]


class RewardScale:
    """The unit in which a network gives values: the size of a sum of rewards of random sign."""

    def __init__(self, horizon: float) -> None:
        self.moments, self._horizon = Moments(1), horizon

    @property
    def unit(self) -> float:
        mean_square = float(self.moments.variance[0] + self.moments.mean[0] ** 2)
        return math.sqrt(mean_square * self._horizon) or 1.0


def _pixel_scales(moments: Moments) -> tuple[Array, Array]:
    """What to subtract from each pixel, and each plane's factor. Either way most inputs are 0: a
    screen loses its background, and a grid keeps its empty cells.
    """
    mean = moments.mean * (min(moments.mean.shape[1:]) >= SCREEN_SIDE)
    squares = (moments.variance + (moments.mean - mean) ** 2).mean((1, 2), keepdims=True)
    return mean.astype(np.float32), _inverse_deviation(squares, 0.5)


def _inverse_deviation(variance: Floats, least: Floats | float) -> Array:
    deviation = np.maximum(np.sqrt(variance), least)
    return (1 / np.where(deviation > 1e-12, deviation, 1)).astype(np.float32)
