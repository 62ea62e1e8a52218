"""The problem that a learner faces."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from agent_service.core.action_grid import ActionGrid
from agent_service.core.images import FrameStack, is_image, stacked_space
from agent_service.core.labels import Labels, count_values, every_label, labels_of
from agent_service.core.state_tables import Names
from stepwire.core.arrays import Batch, Flags
from stepwire.core.description import Description
from stepwire.core.masks import observation_mask_leaves
from stepwire.core.spaces import Layout
from stepwire.errors import InvalidInputError

Objective = Literal["discounted", "total", "finite-horizon", "average"]
OBJECTIVES = get_args(Objective)
RETURN_OBJECTIVES = tuple(name for name in OBJECTIVES if name != "average")


@dataclass(frozen=True)
class Problem:
    """What a learner is to solve: an environment's description, and an objective."""

    description: Description
    objective: Objective
    discount: float
    horizon: int | None = None
    action_levels: int | None = None
    widest_bound: float = 1e18
    frames: int | None = None
    """If set, the learner sees each image as planes of bytes: those of this many frames."""

    @cached_property
    def observations(self) -> Layout:
        """What the learner sees. With a horizon, that includes the steps left."""
        layout = self.description.observations
        if not (self.horizon or (self.frames and self.has_images)):
            return layout
        parts = [
            stacked_space(leaf, self.frames) if self.frames and is_image(leaf) else leaf.space
            for leaf in layout.leaves
        ]
        steps_left = [spaces.Box(1, self.horizon, (), np.int64)] if self.horizon else []
        return Layout(spaces.Tuple(parts + steps_left), "observation")

    @cached_property
    def has_images(self) -> bool:
        return any(map(is_image, self.description.observations.leaves))

    @property
    def effective_horizon(self) -> float:
        """About how many rewards a value sums."""
        return min(
            self.horizon or self.description.time_limit or 1000, 1 / (1 - self.discount + 1e-9)
        )

    def frame_stack(self) -> FrameStack | None:
        """What turns the environment's images into the learner's, if anything need."""
        wanted = self.frames if self.has_images else None
        return FrameStack(self.description.observations, wanted) if wanted else None

    @cached_property
    def action_grid(self) -> ActionGrid:
        """The actions as numbered choices, for the learners that need those."""
        return ActionGrid(self.description.actions, self.action_levels, self.widest_bound)

    def check_masks(self, observations: Batch, masks: ArrayLike | None) -> Flags | None:
        """A caller's masks as rows of flags or, with none given, those in the observations."""
        layout, rows = self.description.masking, len(observations[0])
        if masks is None:
            if not (
                layout.width and (own := observation_mask_leaves(self.description.observations))
            ):
                return None
            masks = np.hstack([observations[at].reshape(rows, -1) for at in own])
        if (flags := np.array(masks, bool)).size != rows * layout.width:
            raise InvalidInputError(f"a mask for these actions needs {layout.width} flags")
        if not layout.allows_any(flags := flags.reshape(rows, -1)).all():
            raise InvalidInputError("a mask allows no action")
        return flags

    def check_actions(self, actions: Batch) -> Batch:
        """A learner's actions, of any numeric type, in the types that they travel in."""
        checked = []
        for leaf, array in zip(self.description.actions.leaves, actions, strict=True):
            if array.dtype != leaf.dtype:
                array = leaf.pack(array + leaf.low if leaf.counted else array, len(array))
            checked.append(array)
        return checked

    def with_steps_left(self, observations: Batch, steps_left: ArrayLike | None = None) -> Batch:
        """The environment's observations as the learner's. By default no step has been taken."""
        if not self.horizon:
            return observations
        left = np.full(len(observations[0]), self.horizon if steps_left is None else steps_left)
        if not 1 <= left.min() <= left.max() <= self.horizon:
            raise InvalidInputError(f"steps_left must be from 1 to the horizon of {self.horizon}")
        return [*observations, left]

    def state_names(self) -> Labels:
        """The environment's own name for each state, where those can be counted."""
        return self.description.state_names or every_label(self.description.observations)

    def action_names(self) -> Labels:
        layout, count = self.description.actions, self.action_grid.count
        if len(self.description.action_names) == count:
            return self.description.action_names
        if count_values(layout) == count:
            return every_label(layout)
        return labels_of(layout, self.action_grid.batch(np.arange(count)))

    def names(self, rows: int) -> Names:
        """Names for the rows and columns of a table of action values. Bins are only numbered."""
        states: Labels = range(rows)
        if count_values(self.observations) == rows:
            states = self.state_names()
            if self.horizon:
                steps = range(1, self.horizon + 1)
                states = [f"{state} with {left} left" for state in states for left in steps]
        return Names(states, self.action_names())


def check_same_spaces(expected: Description, found: Description) -> None:
    for side in "observations", "actions":
        ours, theirs = getattr(expected, side), getattr(found, side)
        names = ([leaf.name for leaf in layout.leaves] for layout in (ours, theirs))
        if ours.space != theirs.space or next(names) != next(names):
            raise InvalidInputError(
                f"the {ours.name} spaces differ: the policy's is {ours.space}, "
                f"this environment's is {theirs.space}"
            )
