"""CartPole through Gymnasium's own vectorised physics, the only such in its registry."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.classic_control.utils import maybe_parse_reset_bounds

from env_service.world import Copies
from stepwire.arrays import Batch, Integers
from stepwire.outcome import TRUNCATED, Endings, Info, Outcome

ENTRY_POINT = "gymnasium.envs.classic_control.cartpole:CartPoleVectorEnv"
_SPREAD = -0.05, 0.05


class CartPoles(Copies):
    """Its batch restarts a step late, from one random stream. Here each copy restarts at once, from
    a stream of its own, so that the steps are exactly those of separate environments.
    """

    def __init__(self, name: str, count: int, keywords: Info) -> None:
        self._env: Any = gymnasium.make_vec(name, count, "vector_entry_point", **keywords)
        self._env.reset()
        self._randoms = np.random.default_rng().spawn(count)

    def reset(self, seed: int | None, options: Info) -> Outcome:
        copies = range(len(self._randoms))
        if seed is not None:
            self._randoms = [np.random.default_rng(seed + copy) for copy in copies]
        return self._restart(np.array(copies), maybe_parse_reset_bounds(options, *_SPREAD))

    def step(self, actions: Batch) -> Outcome:
        finals, rewards, terminated, truncated, _ = self._env.step(actions[0])
        ended = self._env.prev_done.nonzero()[0]
        if not len(ended):
            return Outcome([finals], rewards)
        outcome = self._restart(ended, _SPREAD)
        reasons = terminated[ended] + TRUNCATED * truncated[ended]
        outcome.rewards, outcome.endings = (
            rewards,
            Endings(ended, reasons, [finals.take(ended, axis=0)]),
        )
        return outcome

    def _restart(self, copies: Integers, spread: tuple[float, float]) -> Outcome:
        env, (low, high) = self._env, spread
        draws = np.empty((len(copies), 4))
        for copy, row in zip(copies.tolist(), draws, strict=True):
            self._randoms[copy].random(out=row)
        env.state.T[copies], env.steps[copies] = low + (high - low) * draws, 0
        env.prev_done[:] = False
        return Outcome([env.state.T.astype(np.float32)])
