"""Networks, as pure functions of named arrays.

Each is written once for NumPy and for JAX. A policy acts in NumPy, which has no compiling and
little cost a call, and a loss runs the same code under JAX.
"""

import math
from collections.abc import Sequence
from itertools import count, pairwise, takewhile
from typing import Any, NamedTuple

import numpy as np

from stepwire.core.arrays import Array

Tensor = Any
"""An array of NumPy's or of JAX's."""
Parameters = dict[str, Tensor]

_CHANNELS = 16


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
    for image, (planes, *sides) in enumerate(shapes):
        block, layers = _convolutions(min(sides))
        channels, sides = planes * block**2, [n // block for n in sides]
        for layer, (side, stride) in enumerate(layers):
            shape = side * side * channels, _CHANNELS
            parameters |= _init_layer(f"image{image}.{layer}", shape, 1, 0, random)
            channels, sides = _CHANNELS, [_fits(n, side, stride) for n in sides]
        size += channels * math.prod(sides)
    return parameters, size


def features(parameters: Parameters, inputs: Inputs) -> Tensor:
    """The numbers, and what the convolutions make of each image, as [row, feature]."""
    if not inputs.images:
        return inputs.numbers
    xp, parts = inputs.numbers.__array_namespace__(), [inputs.numbers]
    for image, (pixels, mean, scale) in enumerate(inputs.images):
        block, layers = _convolutions(min(pixels.shape[2:]))
        x = _space_to_depth((pixels - mean) * scale, block)
        for layer, (side, stride) in enumerate(layers):
            x = _dense(parameters, f"image{image}.{layer}", _patches(x, side, stride))
            x = xp.maximum(x, 0)
        parts.append(x.reshape(len(x), -1))
    return xp.concat(parts, axis=1)


def _convolutions(shorter_side: int) -> tuple[int, list[tuple[int, int]]]:
    """The side of a block of pixels, and each layer's kernel side and stride, in blocks. They leave
    about 10 x 10 places.
    """
    if shorter_side <= 16:
        return 1, [(3, 1)]
    return 4 if shorter_side >= 64 else 2, [(1, 1), (3, 2)]


def _space_to_depth(x: Tensor, block: int) -> Tensor:
    """[row, plane, height, width] as [row, y, x, channel], with a place for each block."""
    rows, planes = x.shape[:2]
    height, width = (n // block for n in x.shape[2:])
    x = x[..., : height * block, : width * block].reshape(rows, planes, height, block, width, block)
    return x.transpose(0, 2, 4, 1, 3, 5).reshape(rows, height, width, -1)


def _patches(x: Tensor, side: int, stride: int) -> Tensor:
    """[row, y, x, channel] as [row, y, x, patch]. A product with these is a convolution, and on a
    CPU, inside a scan, is five times as quick as XLA's own.
    """
    height, width = (_fits(n, side, stride) for n in x.shape[1:3])
    shifted = (x[:, dy::stride, dx::stride] for dy, dx in np.ndindex(side, side))
    return x.__array_namespace__().concat([each[:, :height, :width] for each in shifted], axis=-1)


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
