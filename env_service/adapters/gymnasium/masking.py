"""Action masks in the forms that environments give them, turned into the contract's layout."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from gymnasium import spaces

from stepwire.core.arrays import Array, Batch, Flags
from stepwire.core.description import Description
from stepwire.core.masks import observation_mask_leaves
from stepwire.errors import InvalidInputError

MASK_METHOD = "action_masks"
"""sb3-contrib's name for the method that gives a mask."""


class MaskReader:
    """Checks the masks that an environment gives, and flattens them to [copy, flag]."""

    def __init__(self, description: Description) -> None:
        self._description, self._width = description, description.mask_width
        self._leaves = observation_mask_leaves(description.observations)

    def row(self, given: Any) -> Array:
        """A copy of one mask, which is flat or is nested as `Space.sample` takes it."""
        if isinstance(given, np.ndarray) and given.shape == (self._width,):
            return given.copy()
        try:
            parts = list(_parts(given, self._description.action_space))
        except (LookupError, TypeError, ValueError):
            raise self._shape_error(given) from None
        *starts, width = accumulate(map(len, parts), initial=0)
        if width != self._width or not set(starts) <= set(self._description.masking.starts):
            raise self._shape_error(given)
        return np.concatenate(parts)

    def stack(self, rows: Sequence[Array | None], observations: Batch) -> Flags | None:
        """The masks of a batch, from each copy's `row`. A copy with None is allowed everything."""
        given = [row for row in rows if row is not None]
        if 0 < len(given) < len(rows):
            given = [np.ones(self._width, bool) if row is None else row for row in rows]
        return self.batch(np.array(given) if given else None, observations)

    def batch(self, given: Array | None, observations: Batch) -> Flags | None:
        """What both `given` and the observations allow; None if there are no masks at all."""
        masks = None if given is None else self._flags(given)
        if self._leaves:
            parts = [observations[leaf] for leaf in self._leaves]
            observed = self._flags(np.hstack([part.reshape(len(part), -1) for part in parts]))
            return observed if masks is None else observed & masks
        if masks is None and self._description.has_masks:
            return np.ones((len(observations[0]), self._width), bool)
        return masks

    def _flags(self, rows: Array) -> Flags:
        if rows.shape[1:] != (self._width,):
            raise self._shape_error(rows[0])
        flags = rows.astype(bool)
        # Equal bytes are the usual case, and are far quicker to see.
        if flags.tobytes() != rows.tobytes() and (wrong := flags != rows).any():
            raise InvalidInputError(
                f"an action mask holds 1 for allowed and 0 for not, but has {rows[wrong][0]}"
            )
        return flags

    def _shape_error(self, given: Any) -> InvalidInputError:
        check_maskable(self._description)
        return InvalidInputError(
            f"an action mask must have {self._width} elements, one for each value of each part of "
            f"{self._description.action_space}, but is {given!r:.200}"
        )


def check_maskable(description: Description) -> None:
    if not description.mask_width:
        raise InvalidInputError(
            f"it gives an action mask, which cannot be obeyed: {description.action_space} has a Box"
        )


def _parts(given: Any, space: Any) -> Iterator[Array]:
    if isinstance(given, Mapping) and isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from _parts(given[key], part)
    elif isinstance(given, tuple | list) and not np.isscalar(given[0]):
        for at, each in enumerate(given):
            yield from _parts(each, space[at] if isinstance(space, spaces.Tuple) else space)
    else:
        yield np.ravel(given)
