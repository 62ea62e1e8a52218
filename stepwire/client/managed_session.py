"""The hold that a Gymnasium face has on its service."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from stepwire.client.service import Options, Service
from stepwire.core.masks import RESET_MASK, reset_mask
from stepwire.core.outcome import Info, Outcome


class ManagedSession:
    """A service, and a session on it. If a failure closes the session, a reset opens another."""

    def __init__(
        self, service: Service, name: str, options: Options, copies: int, render_mode: str | None
    ) -> None:
        self._service, self.render_mode = service, render_mode
        with ExitStack() as stack:
            stack.enter_context(service)
            chosen = name, service.read_files(name, options), copies
            self._open = partial(service.open, *chosen, with_info=True, render_mode=render_mode)
            self.session = self._open()
            stack.pop_all()

    def reset(self, seed: int | None, options: Info | None) -> Outcome:
        """This waits for as long as an operator holds a device stopped."""
        if options and RESET_MASK in options:
            options = options | {RESET_MASK: reset_mask(options, self.session.copies)}
        if self.session.closed:
            self.session = self._open()
        while (outcome := self.session.reset(seed, options)).endings:
            pass
        return outcome

    def step(self, actions: Any) -> Outcome:
        """Check the actions here, where a mistake costs the caller nothing."""
        layout = self.session.description.actions
        batch = layout.pack(actions, self.session.copies)
        for leaf, array in zip(layout.leaves, batch, strict=True):
            if not leaf.counted:  # packing has checked the others
                leaf.check(array, bounded=True)
        self.session.send(batch)
        return self.session.get()

    def late_rewards(self, outcome: Outcome) -> Info:
        if not (late := outcome.late_rewards):
            return {}
        steps_ago = self.session.sequence - late.sequences.astype(np.int64)
        return {
            "late_rewards": {"steps_ago": steps_ago, "copy": late.copies, "reward": late.rewards}
        }

    def close(self) -> None:
        self.session.close()
        self._service.close()
