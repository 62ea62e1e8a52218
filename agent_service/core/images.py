"""Images in observations, as a network takes them: planes of bytes, scaled down and stacked."""

import math

import numpy as np
from gymnasium import spaces

from stepwire.core.arrays import Array, Batch, Integers
from stepwire.core.spaces import Layout, Leaf
from stepwire.numerics.compiled import kernel

_LONGEST_SIDE = 84  # pixels; a larger image is scaled down by a whole factor
SCREEN_SIDE = 32  # from here up, an array can only be a picture
_GRID_SIDE = 5


def is_image(leaf: Leaf) -> bool:
    """A screen of bounded numbers, or a smaller grid of bytes with channels."""
    if leaf.counted or not 2 <= len(leaf.shape) <= 4:
        return False
    low, high, side = leaf.low.min(), leaf.high.max(), min(_planes_shape(leaf)[1:])
    if not 0 <= low < high <= 255:
        return False
    is_grid = len(leaf.shape) > 2 and leaf.dtype.kind != "f" and side >= _GRID_SIDE
    return is_grid or side >= SCREEN_SIDE


def is_single_frame(leaf: Leaf) -> bool:
    """Whether it is one grey or colour picture of a screen, which cannot show motion."""
    if not is_image(leaf):
        return False
    planes, *sides = _planes_shape(leaf)
    return planes in (1, 3) and len(leaf.shape) < 4 and min(sides) >= SCREEN_SIDE


def stacked_space(leaf: Leaf, frames: int) -> spaces.Box:
    """What `FrameStack` makes of an image: [frame and channel, height, width]."""
    planes, *sides = _planes_shape(leaf)
    sides = [side // math.ceil(side / _LONGEST_SIDE) for side in sides]
    return spaces.Box(0, 255, (planes * frames, *sides), np.uint8)


class FrameStack:
    """Replaces each image in a batch with its latest `frames` frames, the oldest first."""

    def __init__(self, layout: Layout, frames: int) -> None:
        self._images = {at: leaf for at, leaf in enumerate(layout.leaves) if is_image(leaf)}
        self._frames = frames
        self._latest: dict[int, Array] = {}

    def clear(self) -> None:
        """The next batch starts an episode, whose first frame stands in for those before it."""
        self._latest = {}

    def push(self, batch: Batch, restarted: Integers | None = None) -> Batch:
        """Move on by a frame. The `restarted` copies are at the start of an episode."""
        if any(len(stack) != len(batch[0]) for stack in self._latest.values()):
            self.clear()
        stacked = self.peek(batch, slice(None))
        self._latest = {at: stacked[at] for at in self._images}
        for stack in self._latest.values() if restarted is not None else ():
            newest = stack[restarted, -(stack.shape[1] // self._frames) :]
            stack[restarted] = np.tile(newest, (1, self._frames, 1, 1))
        return stacked

    def peek(self, batch: Batch, copies: Integers | slice) -> Batch:
        """What these copies would see if `batch` came next."""
        stacked = list(batch)
        for at, leaf in self._images.items():
            planes = _as_planes(leaf, batch[at])
            if at in self._latest:
                earlier = self._latest[at][copies, planes.shape[1] :]
                stacked[at] = np.concatenate([earlier, planes], axis=1)
            else:
                stacked[at] = np.tile(planes, (1, self._frames, 1, 1))
        return stacked


def _has_channels_last(shape: tuple[int, ...]) -> bool:
    """The channels are the shorter end, unless the other two sides are equal."""
    if len(shape) < 3:
        return False
    first, middle, last = shape[-3:]
    return first == middle or (middle != last and last < first)


def _planes_shape(leaf: Leaf) -> tuple[int, int, int]:
    height, width = leaf.shape[-3:-1] if _has_channels_last(leaf.shape) else leaf.shape[-2:]
    return leaf.size // (height * width), height, width


def _as_planes(leaf: Leaf, images: Array) -> Array:
    if leaf.dtype.kind == "f":
        images = (images * (255 / leaf.high.flat[0] if leaf.high.flat[0] <= 1 else 1)).round()
        images = images.clip(0, 255)
    if _has_channels_last(leaf.shape):
        images = np.moveaxis(images, -1, -3)
    planes = images.astype(np.uint8, copy=False).reshape(len(images), *_planes_shape(leaf))
    down, across = (math.ceil(side / _LONGEST_SIDE) for side in planes.shape[2:])
    return planes.copy() if down == across == 1 else _block_means(planes, down, across)


@kernel
def _block_means(planes: Array, down: int, across: int) -> Array:
    rows, channels, height, width = planes.shape
    means = np.empty((rows, channels, height // down, width // across), np.uint8)
    columns, share = np.empty(width, np.int32), 1 / (down * across)
    for row, channel, y in np.ndindex(means.shape[:3]):
        columns[:] = 0
        for dy in range(down):
            line = planes[row, channel, y * down + dy]
            for x in range(width):
                columns[x] += line[x]
        for x in range(means.shape[3]):
            total = 0.5  # so that rounding cannot take a whole mean down
            for dx in range(across):
                total += columns[x * across + dx]
            means[row, channel, y, x] = int(total * share)
    return means
