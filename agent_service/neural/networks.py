"""Networks, as pure functions of named arrays.

Each is written once for NumPy and for JAX. A policy acts in NumPy, which has no compiling and
little cost a call, and a loss runs the same code under JAX.
"""

from collections.abc import Iterator, Sequence
from itertools import count, pairwise, takewhile
from typing import Any, NamedTuple

import numpy as np

from stepwire.core.arrays import Array

Tensor = Any
"""An array of NumPy's or of JAX's."""
Parameters = dict[str, Tensor]


class Image(NamedTuple):
    """Bytes as [row, plane, height, width], with what standardises them."""

    pixels: Tensor
    mean: Tensor
    scale: Tensor


class Inputs(NamedTuple):
    """A batch of observations: standardised numbers as [row, number], and images."""

    numbers: Tensor
    images: Sequence[Image] = ()


def init_mlp(name: str, sizes: Sequence[int], random: np.random.Generator) -> Parameters:
    """The last layer starts small, so that the first outputs are all near 0. The others' biases
    are random, or normalising would hide the size of the inputs.
    """
    *hidden, last = pairwise(sizes)
    parameters = _init_layer(f"{name}.{len(hidden)}", last, 0.1, 0, random)
    for layer, shape in enumerate(hidden):
        parameters |= _init_layer(
            f"{name}.{layer}", shape, 1, min(2 / shape[0] ** 0.5, 0.5), random
        )
    return parameters


def mlp(parameters: Parameters, name: str, x: Tensor) -> Tensor:
    """Each hidden layer is RMS-normalised (Zhang and Sennrich, 2019) and then rectified. That
    bounds its features, which keeps bootstrapped values stable (Gallici and others, 2024).
    """
    xp = x.__array_namespace__()
    layers = (f"{name}.{layer}" for layer in count())
    *hidden, last = takewhile(lambda layer: f"{layer}.weights" in parameters, layers)
    for layer in hidden:
        x = _dense(parameters, layer, x)
        x = xp.maximum(x, 0) * ((x * x).sum(axis=-1, keepdims=True) / x.shape[-1] + 1e-6) ** -0.5
    return _dense(parameters, last, x)


def init_convolutions(
    shapes: Sequence[tuple[int, ...]], random: np.random.Generator
) -> tuple[Parameters, int]:
    """For images of these shapes. Also gives the number of features that they make."""
    parameters: Parameters = {}
    size = 0
    for image, (planes, height, width) in enumerate(shapes):
        for layer, (side, stride, channels) in enumerate(_convolutions(height, width)):
            shape = side * side * planes, channels
            parameters |= _init_layer(f"image{image}.{layer}", shape, 1, 0, random)
            planes, height, width = channels, *(_fits(n, side, stride) for n in (height, width))
        size += planes * height * width
    return parameters, size


def features(parameters: Parameters, inputs: Inputs) -> Tensor:
    """The numbers, and what the convolutions make of each image, as [row, feature]."""
    if not inputs.images:
        return inputs.numbers
    xp, parts = inputs.numbers.__array_namespace__(), [inputs.numbers]
    for image, (pixels, mean, scale) in enumerate(inputs.images):
        x = xp.moveaxis((pixels - mean) * scale, 1, -1)
        for layer, (side, stride, _) in enumerate(_convolutions(*x.shape[1:3])):
            x = xp.maximum(
                _dense(parameters, f"image{image}.{layer}", _patches(x, side, stride)), 0
            )
        parts.append(x.reshape(len(x), -1))
    return xp.concat(parts, axis=1)


def _convolutions(height: int, width: int) -> Iterator[tuple[int, int, int]]:
    """Each layer's kernel side, stride and channels. Together they leave about 10 x 10 places."""
    side = min(height, width)
    if side <= 16:
        yield 3, 1, 16
        return
    stride = 4 if side >= 64 else 2
    yield stride, stride, 16
    yield 3, 2, 16


def _patches(x: Tensor, side: int, stride: int) -> Tensor:
    """[row, y, x, channel] as [row, y, x, patch]. A product with these is a convolution, and on a
    CPU, inside a scan, is five times as quick as XLA's own.
    """
    xp, (rows, *sides, channels) = x.__array_namespace__(), x.shape
    height, width = (_fits(n, side, stride) for n in sides)
    if side == stride:
        x = x[:, : height * side, : width * side].reshape(rows, height, side, width, side, channels)
        return x.swapaxes(2, 3).reshape(rows, height, width, -1)
    shifted = (x[:, dy::stride, dx::stride] for dy, dx in np.ndindex(side, side))
    return xp.concat([each[:, :height, :width] for each in shifted], axis=-1)


def _fits(length: int, side: int, stride: int) -> int:
    return (length - side) // stride + 1


def _dense(parameters: Parameters, layer: str, x: Tensor) -> Tensor:
    product = x.reshape(-1, x.shape[-1]) @ parameters[f"{layer}.weights"]
    return (product + parameters[f"{layer}.biases"]).reshape(*x.shape[:-1], -1)


def _init_layer(
    layer: str, shape: tuple[int, int], gain: float, bias: float, random: np.random.Generator
) -> dict[str, Array]:
    """`gain` and `bias` are the deviations that its weights and its biases give an output."""
    weights = random.normal(0, gain / np.sqrt(shape[0]), shape)
    biases = random.normal(0, bias, shape[1])
    return {f"{layer}.weights": weights.astype("f4"), f"{layer}.biases": biases.astype("f4")}
