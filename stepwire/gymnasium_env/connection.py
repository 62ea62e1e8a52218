"""What every client-side environment shares: a session, its resets, and its actions."""

import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from stepwire.client.service import Options, Service
from stepwire.core.arrays import Flags
from stepwire.core.description import Description
from stepwire.core.masks import RESET_MASK, observation_mask_leaves, reset_mask
from stepwire.core.outcome import MASK_KEY, Endings, Info, Outcome
from stepwire.core.resets import SEEDS, VERBATIM, check_seeds
from stepwire.errors import InvalidInputError

Seed = int | Sequence[int | None] | None

_DEFAULT_FPS = 10


class Connection:
    """Owns a service and a session on it. If a failure closes the session, a reset reopens it."""

    def __init__(
        self,
        service: Service,
        name: str,
        options: Options,
        copies: int,
        render_mode: str | None,
        autoreset_mode: AutoresetMode,
    ) -> None:
        with ExitStack() as stack:
            stack.enter_context(service)
            chosen = name, service.read_files(name, options), copies
            self._open = partial(service.open, *chosen, with_info=True, render_mode=render_mode)
            self._session_scope = stack.enter_context(ExitStack())
            self.session = self._session_scope.enter_context(self._open())
            self.description = it = self.session.description
            self.observations = it.verbatim_observations if it.autoreset_modes else it.observations
            """The layout of the outcomes' observations."""
            for part in self.observations.left_out:
                raise InvalidInputError(f"{part} is not an array, and {name} sends only arrays")
            self.close = weakref.finalize(self, stack.pop_all().close)
        native = autoreset_mode.value in it.autoreset_modes
        self.mode = autoreset_mode if native else AutoresetMode.SAME_STEP
        """The service's own autoreset mode: the one asked for, if it offers that."""

    def reset(self, seed: Seed = None, options: Info | None = None) -> Outcome:
        """Reset the session, and wait for as long as an operator holds a device stopped."""
        options = dict(options or {})
        if RESET_MASK in options:
            options[RESET_MASK] = reset_mask(options, self.session.copies)
        if self.description.autoreset_modes:
            options[VERBATIM] = self.mode.value
        seed, seeds = self._seeding(seed)
        if self.session.closed:
            self._session_scope.close()
            self.session = self._session_scope.enter_context(self._open())
        while (outcome := self.session.reset(seed, options | seeds)).endings:
            pass
        return outcome

    def send(self, actions: Any) -> None:
        """Check the actions first, since the service's refusal would close the session."""
        layout, bounded = self.description.accepted_actions, not self.description.unbounded_actions
        batch = layout.pack(actions, self.session.copies)
        for leaf, array in zip(layout.leaves, batch, strict=True):
            if not leaf.counted:  # packing has checked the others
                leaf.check(array, bounded=bounded)
        self.session.send(batch)

    def batched(self, outcome: Outcome) -> Any:
        """The observations as a vector environment has them, which is in their space's types."""
        leaves, batch = self.observations.leaves, list(outcome.observations)
        for at, leaf in enumerate(leaves):
            batch[at] = batch[at].astype(leaf.dtype, copy=False)
        return self.observations.unpack(batch)

    def frames(self, *, final: bool = False) -> list[Any]:
        """A frame of each copy. A built-in world draws the first alone, so the others are blank."""
        frames = self.session.render_all(final=final)
        if missing := self.session.copies - len(frames):
            frames += ["" if isinstance(frames[0], str) else np.zeros_like(frames[0])] * missing
        return frames

    def late_info(self, outcome: Outcome) -> Info:
        """The rewards that came with this outcome for earlier steps, as info."""
        if not (late := outcome.late_rewards):
            return {}
        steps_ago = self.session.sequence - late.sequences.astype(np.int64)
        rewards = {"steps_ago": steps_ago, "copy": late.copies, "reward": late.rewards}
        return {"late_rewards": rewards}

    def added_masks(self, observed: Outcome | Endings) -> Flags | None:
        """The masks, if they say something that neither the info nor the observations do."""
        masks, it = observed.masks, self.description
        if masks is None or any(MASK_KEY in info for info in observed.infos.values()):
            return None
        informative = it.has_masks or not masks.all()
        return masks if informative and not observation_mask_leaves(it.observations) else None

    def _seeding(self, seed: Any) -> tuple[int | None, Info]:
        """One seed where that says it all, and otherwise the option with each copy's."""
        copies = self.session.copies
        if seed is None or (isinstance(seed, Integral) and int(seed) < 1 << 63):
            return seed if seed is None else int(seed), {}
        given = range(seed, seed + copies) if isinstance(seed, Integral) else seed  # type: ignore[call-overload]
        seeds = [int(x) if isinstance(x, Integral) else x for x in np.array(given, object, ndmin=1)]
        check_seeds(seeds, copies)
        if self.description.autoreset_modes:
            return None, {SEEDS: seeds}
        # Its copies draw from one stream.
        if not (numbers := [each for each in seeds if each is not None]):
            return None, {}
        if numbers == list(range(numbers[0], numbers[0] + copies)) and numbers[0] < 1 << 64:
            return numbers[0], {}
        return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0]), {}


def metadata_of(description: Description) -> Info:
    """The environment's own metadata, with the render modes that a client can have."""
    served, own = description.render_modes, description.metadata
    wrapped = [f"{mode}_list" for mode in served] + ["human"] * ("rgb_array" in served)
    modes = [mode for mode in own.get("render_modes") or served if mode in (*served, *wrapped)]
    return (own or {"render_fps": _DEFAULT_FPS}) | {"render_modes": modes}
