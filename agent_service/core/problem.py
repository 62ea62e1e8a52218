"""An environment's description and an objective, as the one problem that a learner faces."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from agent_service.config.settings import Goal, Objective
from agent_service.core.action_grid import ActionGrid
from agent_service.core.labels import Labels, count_values, every_label, labels_of
from agent_service.core.state_tables import Names
from stepwire.core.arrays import Batch, Flags
from stepwire.core.description import DEFAULT_DISCOUNT, Description
from stepwire.core.masks import observation_mask_leaves
from stepwire.core.spaces import Layout
from stepwire.errors import InvalidInputError


@dataclass(frozen=True)
class Problem:
    description: Description
    objective: Objective
    discount: float
    horizon: int | None = None
    action_levels: int | None = None
    widest_bound: float = 1e18

    @classmethod
    def of(cls, description: Description, goal: Goal) -> "Problem":
        """Fill in what the goal leaves open, and refuse one that contradicts itself."""
        objective, discount, horizon = goal.objective, goal.gamma, goal.horizon
        if objective is None and horizon:
            objective = "finite-horizon"
        if objective in (None, "discounted") and discount is None:
            declared = description.discount
            unusable = declared is None or (objective and declared == 1)
            discount = DEFAULT_DISCOUNT if unusable else declared
        objective = objective or ("total" if discount == 1 else "discounted")
        if objective == "discounted" and discount == 1:
            raise InvalidInputError("the discounted objective needs a gamma below 1")
        if objective in ("total", "average") and discount not in (None, 1):
            raise InvalidInputError(f"the {objective} objective has no discount: leave out gamma")
        if objective == "finite-horizon":
            if not (horizon := horizon or description.time_limit):
                raise InvalidInputError("this environment has no time limit: give a horizon")
        elif horizon:
            raise InvalidInputError(f"the {objective} objective has no horizon")
        grid = goal.model_dump(include={"action_levels", "widest_bound"})
        return cls(description, objective, 1.0 if discount is None else discount, horizon, **grid)

    @cached_property
    def observations(self) -> Layout:
        """What the learner sees. With a horizon, that includes the steps left."""
        if not self.horizon:
            return self.description.observations
        steps_left = spaces.Box(1, self.horizon, (), np.int64)
        return Layout(spaces.Tuple([self.description.observation_space, steps_left]), "observation")

    @cached_property
    def actions(self) -> ActionGrid:
        return ActionGrid(self.description.actions, self.action_levels, self.widest_bound)

    def allowed(self, observations: Batch, masks: ArrayLike | None) -> Flags | None:
        """The choices that a caller's masks allow or, with none, those in the observations."""
        layout, rows = self.description.masking, len(observations[0])
        if masks is None:
            if not (layout.width and (own := self._mask_leaves)):
                return None
            masks = np.hstack([observations[at].reshape(rows, -1) for at in own])
        flags, width = np.array(masks, bool), layout.width or self.actions.count
        if flags.size != rows * width:
            raise InvalidInputError(f"a mask needs a flag for each of {width} actions")
        flags = flags.reshape(rows, width)
        flags = self.actions.allowed(flags) if layout.width else flags
        if not flags.any(axis=1).all():
            raise InvalidInputError("a mask allows no action")
        return flags

    @cached_property
    def _mask_leaves(self) -> list[int]:
        return observation_mask_leaves(self.description.observations)

    def with_steps_left(self, observations: Batch, steps_left: int | None = None) -> Batch:
        """The environment's observations as the learner's. By default no step has been taken."""
        if not self.horizon:
            return observations
        return [*observations, np.full(len(observations[0]), steps_left or self.horizon)]

    def state_names(self) -> Labels:
        """The environment's own name for each state, where those can be counted."""
        return self.description.state_names or every_label(self.description.observations)

    def action_names(self) -> Labels:
        layout, count = self.description.actions, self.actions.count
        if len(self.description.action_names) == count:
            return self.description.action_names
        if count_values(layout) == count:
            return every_label(layout)
        return labels_of(layout, self.actions.batch(np.arange(count)))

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
    for ours, theirs in (
        (expected.observations, found.observations),
        (expected.actions, found.actions),
    ):
        names = ([leaf.name for leaf in layout.leaves] for layout in (ours, theirs))
        if ours.space != theirs.space or next(names) != next(names):
            raise InvalidInputError(
                f"the {ours.name} spaces differ: the policy's is {ours.space}, "
                f"this environment's is {theirs.space}"
            )
