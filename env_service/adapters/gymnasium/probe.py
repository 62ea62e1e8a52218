"""Short seeded rollouts that show whether two instances of an environment share state."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from enum import Enum, auto

import numpy as np

from env_service.adapters.gymnasium.single import Env, SingleEnvBatch
from env_service.base import BatchedEnv
from stepwire.core.arrays import Array
from stepwire.core.description import Description
from stepwire.core.outcome import Outcome

_MIN_STEPS, _MAX_STEPS, _ROLLOUT_SECONDS = 2, 16, 0.05
_MIN_TRIALS, _MAX_TRIALS, _TRIALS_SECONDS = 4, 20, 1.0


class Sharing(Enum):
    """What two copies have in common."""

    NOTHING = auto()
    STATE = auto()
    """The second fails, or changes what the first does."""
    INSTANCE = auto()


def sharing(
    first: BatchedEnv, open_another: Callable[[], BatchedEnv], description: Description
) -> Sharing:
    """Try a second copy beside the first, which is then closed unless the two are one.

    A fault that one copy has alone is left for a session to report.
    """
    probe = _Probe(description)
    with _global_generators_restored():
        with ExitStack() as stack:
            stack.callback(_close, first)
            try:
                alone = probe.rollout(first)
            except (Exception, SystemExit):
                return Sharing.NOTHING
            with suppress(Exception, SystemExit):
                if (other := open_another()) is first:
                    stack.pop_all()
                    return Sharing.INSTANCE
                stack.callback(_close, other)
                return Sharing.STATE if probe.is_disturbed(first, other, alone) else Sharing.NOTHING
        try:
            again = open_another()
        except (Exception, SystemExit):
            return Sharing.STATE  # it can be made only once
        with ExitStack() as stack, suppress(Exception, SystemExit):
            stack.callback(_close, again)
            for _ in range(probe.rollouts):
                probe.rollout(again)
            return Sharing.STATE  # so it failed only because there were two
        return Sharing.NOTHING


def batch_of(env: Env, description: Description) -> BatchedEnv:
    return SingleEnvBatch(lambda: env, description, with_info=False, render_mode="", count=1)


def random_steps(batch: BatchedEnv, description: Description, seed: int) -> Iterator[Outcome]:
    """A reset with this seed, and then steps. Actions obey masks, and do not depend on the seed."""
    layout, space = description.actions, deepcopy(description.action_space)
    space.seed(0)
    outcome = batch.reset(seed, {})
    while True:
        yield outcome
        if outcome.masks is None:
            outcome = batch.step(layout.pack(space.sample()))
        else:
            outcome = batch.step(description.masking.sample(outcome.masks, space.np_random))


class _Probe:
    def __init__(self, description: Description) -> None:
        self._description = description
        self._steps = 0
        """Fixed by the first rollout, which is cut short if the environment is slow."""
        self.rollouts = 0

    def is_disturbed(self, env: BatchedEnv, other: BatchedEnv, before: Array) -> bool:
        """Whether some byte of a rollout never changes alone, and always does beside `other`.

        Noise that ignores the seed passes a trial with a chance of at most 1/4. Where there is no
        time for enough trials to rule that out, the whole rollout must repeat.
        """
        if np.array_equal(self.rollout(env, other), before):
            return False
        deadline, alone = time.monotonic() + _TRIALS_SECONDS, self.rollout(env)
        repeats, changes = np.ones((2, len(alone)), bool)
        for trial in range(1, _MAX_TRIALS + 1):
            repeats &= self.rollout(env) == alone
            late = time.monotonic() > deadline
            if late and not repeats.all():
                return False
            changes &= self.rollout(env, other) != alone
            if not (repeats & changes).any():
                return False
            if late and trial >= _MIN_TRIALS:
                break
        return True

    def rollout(self, env: BatchedEnv, other: BatchedEnv | None = None) -> Array:
        """`env`'s observations and rewards, as bytes. `other` steps before each of its steps."""
        self.rollouts += 1
        random.seed(0)
        np.random.seed(0)
        ours = random_steps(env, self._description, 0)
        theirs = other and random_steps(other, self._description, 1)
        trace = [array.tobytes() for array in next(ours).observations]
        deadline = time.monotonic() + _ROLLOUT_SECONDS
        for step in range(1, (self._steps or _MAX_STEPS) + 1):
            if theirs:
                with _global_generators_restored():
                    if step == 1:
                        next(theirs)
                    next(theirs)
            outcome = next(ours)
            arrays = *outcome.observations, outcome.rewards, bool(outcome.endings)
            trace += [np.asarray(array).tobytes() for array in arrays]
            if not self._steps and step >= _MIN_STEPS and time.monotonic() > deadline:
                break
        self._steps = step
        return np.frombuffer(b"".join(trace), np.uint8)


@contextmanager
def _global_generators_restored() -> Iterator[None]:
    """Undo any use of the global generators, since sharing only those does no harm."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _close(env: BatchedEnv) -> None:
    with suppress(Exception):  # closing one instance may have closed the other's simulator
        env.close()
