"""CartPole through Gymnasium's own vectorised physics, the only such in its registry."""

from types import SimpleNamespace
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.envs.classic_control.utils import maybe_parse_reset_bounds

from env_service.base import RestartingCopies
from stepwire.core.arrays import Array, Batch, Flags, Floats, Integers
from stepwire.core.outcome import TERMINATED, TRUNCATED, Endings, Info, Outcome
from stepwire.numerics.compiled import kernel

ENTRY_POINT = "gymnasium.envs.classic_control.cartpole:CartPoleVectorEnv"
_SPREAD = -0.05, 0.05
_STARTS_AHEAD = 64


class CartPoles(RestartingCopies):
    """Its batch restarts a step late, from one random stream. Here each copy restarts at once, from
    a stream of its own, so that the steps are exactly those of separate environments.
    """

    def __init__(self, name: str, count: int, keywords: Info) -> None:
        super().__init__(count)
        self._env: Any = gymnasium.make_vec(name, count, "vector_entry_point", **keywords)
        self._env.reset()
        # The session has checked the actions, and checking them again is a tenth of a step.
        self._env.action_space = cast(Any, SimpleNamespace(contains=lambda _: True))
        self._randoms = np.random.default_rng().spawn(count)
        self._draws = np.empty((count, _STARTS_AHEAD, 4))
        self._used = np.full(count, _STARTS_AHEAD)
        self._spent = True

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        if seed is not None:
            for copy in copies.tolist():
                self._randoms[copy] = np.random.default_rng(seed + copy)
            self._used[copies], self._spent = _STARTS_AHEAD, True
        marked = np.isin(np.arange(self.count), copies)
        seen = self._env.state.T.astype(np.float32)
        self._restart(seen, marked, marked, maybe_parse_reset_bounds(options, *_SPREAD))
        return Outcome([seen])

    def step(self, actions: Batch) -> Outcome:
        seen, rewards, terminated, truncated, _ = self._env.step(actions[0])
        ended, reasons, finals = self._restart(seen, terminated, truncated, _SPREAD)
        endings = Endings(ended, reasons, [finals]) if len(ended) else None
        return Outcome([seen], rewards, endings=endings)

    def _restart(
        self, seen: Array, terminated: Flags, truncated: Flags, spread: tuple[float, float]
    ) -> tuple[Integers, Integers, Array]:
        for copy in np.flatnonzero(self._used == _STARTS_AHEAD) if self._spent else ():
            self._randoms[copy].random(out=self._draws[copy])
            self._used[copy] = 0
        env = self._env
        poles = env.state, env.steps, env.prev_done, seen
        starts = self._draws, self._used, *spread
        endings, self._spent = _restart(*poles, terminated, truncated, *starts)
        return endings


@kernel
def _restart(
    state: Floats, steps: Integers, pending: Flags, seen: Array, terminated: Flags,
    truncated: Flags, draws: Floats, used: Integers, low: float, high: float,
) -> tuple[tuple[Integers, Integers, Array], bool]:  # fmt: skip
    """Gives the endings, and whether any copy has now used all of its draws."""
    ended, spent = np.flatnonzero(terminated | truncated).astype(np.uint32), False
    reasons, finals = np.empty(len(ended), np.uint8), np.empty((len(ended), 4), np.float32)
    for k, copy in enumerate(ended):
        reasons[k] = TERMINATED * terminated[copy] | TRUNCATED * truncated[copy]
        for d in range(4):
            finals[k, d] = seen[copy, d]
            seen[copy, d] = state[d, copy] = low + (high - low) * draws[copy, used[copy], d]
        steps[copy], pending[copy] = 0, False
        used[copy] += 1
        spent |= used[copy] == _STARTS_AHEAD
    return (ended, reasons, finals), spent
