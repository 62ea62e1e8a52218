"""What an environment declares about itself. environment.proto documents each field."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stepwire.core import limits
from stepwire.core.arrays import Batch, Flags
from stepwire.core.masks import MaskLayout
from stepwire.core.outcome import INTERRUPTED, ONLY_COPY, Endings, Info, Outcome
from stepwire.core.spaces import Layout, Space
from stepwire.errors import InvalidInputError

DEFAULT_DISCOUNT = 0.99


@dataclass(frozen=True)
class Device:
    """The timing of a real device, in seconds, and whether a person resets it."""

    control_period: float = 0.0
    command_timeout: float = 0.5
    manual_reset: bool = False


@dataclass(frozen=True)
class Spec:
    """What Gymnasium's registry says of an environment."""

    id: str
    reward_threshold: float | None = None
    nondeterministic: bool = False


@dataclass(frozen=True)
class Description:
    """An environment's spaces, limits and capabilities."""

    observation_space: Space
    action_space: Space
    discount: float | None = None
    time_limit: int = 0
    max_copies: int = limits.COPIES
    fixed_copies: bool = False
    exclusive: bool = False
    step_seconds: float = 0.0
    reward_levels: Sequence[float] = ()
    has_masks: bool = False
    has_model: bool = False
    reward_window: int = 0
    device: Device | None = None
    action_names: Sequence[str] = ()
    state_names: Sequence[str] = ()
    grid: Sequence[str] = ()
    render_modes: Sequence[str] = ()
    independent_copies: bool = False
    drift_steps: int = 0
    autoreset_modes: Sequence[str] = ()
    unbounded_actions: bool = False
    metadata: Info = field(default_factory=dict, compare=False)
    spec: Spec | None = None

    @cached_property
    def observations(self) -> Layout:
        return Layout(self.observation_space, "observation")

    @cached_property
    def actions(self) -> Layout:
        layout = Layout(self.action_space, "action")
        for name, space in layout.left_out.items():
            raise InvalidInputError(
                f"{name} is in {space!r:.100}, which is not an array; use "
                "Discrete, Box, MultiDiscrete, MultiBinary, Tuple or Dict"
            )
        return layout

    @cached_property
    def verbatim_observations(self) -> Layout:
        """The layout of observations after a reset that asked for them as they are."""
        return Layout(self.observation_space, "observation", verbatim=True)

    @cached_property
    def accepted_actions(self) -> Layout:
        """The widest layout in which a step may give its actions."""
        return Layout(self.actions.space, "action", verbatim=self.unbounded_actions)

    @cached_property
    def masking(self) -> MaskLayout:
        return MaskLayout(self.actions)

    @cached_property
    def mask_width(self) -> int:
        """The flags in one copy's mask; 0 if this action space can have none."""
        return self.masking.width

    def refuse_masked(self, masks: Flags | None, actions: Batch) -> None:
        """Raise if a device's mask forbids its action."""
        if masks is not None and not self.masking.allows(masks, actions).all():
            action = self.actions.unstack(actions)[0]
            cause = f"the device's mask forbids the action {action}"
            raise InvalidInputError(f"{cause}, so it did not run")

    def halts(self, endings: Endings | None) -> bool:
        """Whether these endings leave a device waiting for a reset."""
        if not (self.device and endings):
            return False
        return self.device.manual_reset or endings.reasons[0] == INTERRUPTED

    def interruption(self) -> Outcome:
        """The outcome for one copy that did not run its command, with placeholder values."""
        leaves = self.observations.leaves
        blank = [leaf.pack(np.clip(0, leaf.low, leaf.high), 1) for leaf in leaves]
        masks = np.ones((1, self.mask_width), bool) if self.has_masks else None
        endings = Endings(ONLY_COPY, np.full(1, INTERRUPTED, np.uint8), blank, masks)
        return Outcome(blank, masks=masks, endings=endings)

    def copies_up_to(self, wanted: int) -> int:
        """How many copies to open a session with. Some environments leave no choice."""
        return self.widest_batch if self.fixed_copies else min(self.widest_batch, wanted)

    @property
    def widest_batch(self) -> int:
        """The most copies whose messages fit the limit even when every episode ends at once."""
        bookkeeping = 32  # a reward, an ending and an override
        masks = self.mask_width * self.has_masks
        row = 2 * (self.observations.row_bytes + masks) + self.actions.row_bytes
        return min(self.max_copies, limits.MESSAGE_BYTES // (row + bookkeeping))
