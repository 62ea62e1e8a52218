"""Random numbers for kernels: SplitMix64 (Steele, Lea and Flood, 2014).

Each number is a hash of a counter, so a batch of them is filled with vector instructions, and the
whole state is one integer in an array that kernels can share.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from stepwire.numerics.compiled import gather, inlined, kernel

RngState = NDArray[np.uint64]
Bits = NDArray[np.uint32]

_STRIDE = np.uint64(0x9E3779B97F4A7C15)


def new_rng(seed: int | np.random.SeedSequence | np.random.Generator | None) -> RngState:
    """A generator's state that depends on `seed` alone; `None` takes entropy from the system."""
    return np.random.default_rng(seed).integers(1 << 64, size=1, dtype=np.uint64)


def branch(rng: RngState, count: int) -> RngState:
    """The states of `count` more generators, which depend on this one alone."""
    return random_bits(rng, 2 * count).view(np.uint64)


@inlined
def scramble(word: np.uint64) -> np.uint64:
    """A hash in which every bit of the input affects every bit of the output."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def random_bits(rng: RngState, count: int) -> Bits:
    """`count` uniform 32-bit integers."""
    words = np.empty((count + 1) // 2, np.uint64)
    counter = rng[0]
    for i in range(len(words)):
        counter += _STRIDE
        words[i] = scramble(counter)
    rng[0] = counter
    return words.view(np.uint32)[:count]


@inlined
def uniform(rng: RngState) -> float:
    """One number from 0 up to 1."""
    rng[0] += _STRIDE
    return float(scramble(rng[0]) >> np.uint64(11)) * 2.0**-53


@inlined
def below(bits: np.uint32, count: int) -> np.uint64:
    """Turn 32 random bits into an index below `count`."""
    return (np.uint64(bits) * np.uint64(count)) >> np.uint64(32)


def normals(rng: RngState, *shape: int) -> NDArray[np.float32]:
    """Sixteen random bits pick a quantile: a normal number for the price of a look-up."""
    size = math.prod(shape)
    draws = random_bits(rng, (size + 1) // 2).view(np.uint16)[:size]
    return gather(_quantiles(), draws).reshape(shape)


@cache
def _quantiles() -> NDArray[np.float32]:
    from scipy.special import ndtri  # slow to import

    return ndtri((np.arange(1 << 16) + 0.5) / (1 << 16)).astype(np.float32)
