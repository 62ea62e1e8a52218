"""An `EnvFactory` from any callable that makes a Gymnasium environment."""

import time
from contextlib import closing, suppress
from functools import cached_property, partial

from env_service.adapters.gymnasium import workers
from env_service.adapters.gymnasium.findings import Findings
from env_service.adapters.gymnasium.probe import batch_of, random_steps
from env_service.adapters.gymnasium.single import SingleEnvBatch
from env_service.adapters.gymnasium.toy_text import read_table
from env_service.adapters.gymnasium.vector import VectorEnvBatch
from env_service.base import BatchedEnv, EnvFactory
from stepwire.core.model import Model

_MIN_WORKER_SECONDS = 3e-4  # of CPU time a step; quicker ones gain nothing from workers


class GymnasiumFactory(EnvFactory):
    """Opens batches of an environment that has been examined. Each makes instances of its own."""

    def __init__(self, findings: Findings) -> None:
        self.findings, self._recipe = findings, findings.recipe
        self.description, self.action_bounds = findings.description, findings.action_bounds
        # An exclusive one's table is read now: no spare can be made while a session holds it.
        read_now = self.description.has_model and self.description.exclusive
        self._model = self._read_table() if read_now else None

    def open(self, copies: int, with_info: bool, render_mode: str = "") -> BatchedEnv:
        make = partial(self._recipe.make, render_mode)
        if self.description.fixed_copies:
            return VectorEnvBatch(make(), self.description, with_info, render_mode)
        spread = partial(workers.MultiprocessBatch, self.findings, copies, with_info, render_mode)
        if self.findings.needs_own_process:
            return spread()
        local = partial(SingleEnvBatch, make, self.description, with_info, render_mode)
        if render_mode or min(copies, workers.CORES) == 1 or not self._gains_from_workers:
            return local(copies)
        return spread(local)

    def model(self) -> Model:
        if not self.description.has_model:
            return super().model()
        return self._model or self._read_table()

    @cached_property
    def _gains_from_workers(self) -> bool:
        """Times a few steps of a spare instance. That decides where copies run, and no result."""
        if not self._recipe.is_portable:
            return False
        times = []
        with suppress(Exception), closing(batch_of(self._recipe.make(), self.description)) as spare:
            steps = random_steps(spare, self.description, 0)
            next(steps)
            for _ in range(3):
                start = time.thread_time()
                next(steps)
                times.append(time.thread_time() - start)
        return min(times, default=0) > _MIN_WORKER_SECONDS

    def _read_table(self) -> Model:
        with closing(self._recipe.make()) as env:
            return read_table(env)
