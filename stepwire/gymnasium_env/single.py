"""One copy of a served environment, as a `gymnasium.Env`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from stepwire.client.service import Options, Service
from stepwire.core.outcome import (
    INTERRUPTED,
    MASK_KEY,
    TERMINATED,
    TRUNCATED,
    Endings,
    Info,
    Outcome,
)
from stepwire.errors import NotReadyError
from stepwire.gymnasium_env.connection import Connection, metadata_of


class ServedEnv(gymnasium.Env[Any, Any]):
    """One copy of a served environment. An interrupted episode is reported as truncated.

    Info may gain `action_mask`, `applied_action`, `interrupted` and `late_rewards`.
    """

    def __init__(
        self, service: Service, name: str, options: Options, render_mode: str | None = None
    ) -> None:
        self._remote = Connection(service, name, options, 1, render_mode, AutoresetMode.DISABLED)
        self.description, self.render_mode = self._remote.description, render_mode
        self.metadata = metadata_of(self.description)
        self.observation_space = self.description.observation_space
        self.action_space = self.description.action_space
        self._restart: Outcome | None = None
        """The last step, if it ended an episode and the service then started the next."""

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        outcome, self._restart = self._restart, None
        plain = seed is None and not options
        if not (plain and outcome) or self.description.halts(outcome.endings):
            outcome = self._remote.reset(seed, options)
        return self._observe(outcome)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if self._restart:
            raise NotReadyError("the episode has ended; reset the environment")
        self._remote.send(action)
        outcome = self._remote.session.get()
        observation, info = self._observe(outcome.endings or outcome)
        reason = int(outcome.endings.reasons[0]) if outcome.endings else 0
        info |= self._remote.late_info(outcome)
        if reason and self._remote.mode is AutoresetMode.SAME_STEP:
            self._restart = outcome
        if reason & INTERRUPTED:
            info["interrupted"] = True
        if outcome.overrides:
            info["applied_action"] = self.description.actions.unstack(outcome.overrides.actions)[0]
        truncated = bool(reason & (TRUNCATED | INTERRUPTED))
        reward = float(self._remote.session.rget()[0])
        return observation, reward, bool(reason & TERMINATED), truncated, info

    def render(self) -> Any:
        return self._remote.session.render(final=bool(self._restart)) if self.render_mode else None

    def close(self) -> None:
        self._remote.close()

    def _observe(self, observed: Outcome | Endings) -> tuple[Any, Info]:
        info = observed.infos.get(0, {})
        if (masks := self._remote.added_masks(observed)) is not None:
            info[MASK_KEY] = masks[0].astype(np.int8)
        return self._remote.observations.unstack(observed.observations)[0], info
