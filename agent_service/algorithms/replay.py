"""Q-learning from stored experience (Lin, 1992), replayed backwards on lambda-returns."""

import numpy as np

from agent_service.core.action_values import largest
from agent_service.core.policy import Arrays
from agent_service.core.problem import RETURN_OBJECTIVES
from agent_service.core.schedules import budget_scale
from agent_service.core.step import RECORDED, States
from agent_service.linear.algorithm import Algorithm
from agent_service.linear.features.base import feature, width
from agent_service.linear.linear_q import fill_values
from agent_service.linear.replay_buffer import CUT, FINAL, TIMED_OUT, ReplayBuffer, Rows
from agent_service.linear.td_update import TDStep
from stepwire.core.arrays import Array, Flags, Floats
from stepwire.numerics.compiled import inlined, kernel
from stepwire.numerics.randomness import RngState, random_bits, uniform

_SEQUENCE = 32  # steps replayed in a row
_GAP = 0.5  # the advantage-learning term
_RELEARNING = 24  # passes over the experience, after the features change
_MOST_RECORDED = 1_000_000  # steps


class Replay(Algorithm):
    """The return is G = r + gamma * ((1 - lambda) * max Q(s', .) + lambda * G') (Peng, 1993).

    The target is G - 0.5 * (max Q(s, .) - Q(s, a)): advantage learning (Baird, 1999). It keeps
    the best action's value and doubles the action gap, which coarse features need.
    """

    sample_efficient = replays = True
    objectives = RETURN_OBJECTIVES
    optional_settings = Algorithm.optional_settings - {"trace"}

    def __post_init__(self) -> None:
        self.buffers: dict[int, ReplayBuffer] = {}
        self._updates_due = 0

    def learn(self, step: TDStep) -> float:
        session, features = step.states.session, self.features
        if session not in self.buffers:
            self.buffers[session] = self._new_buffer(step.states, session)
        self.buffers[session].add(step, features)
        self._updates_due += self.settings.planning * step.copies
        self._replay(self._to_replay(session), self._updates_due // _SEQUENCE)
        self._updates_due %= _SEQUENCE
        return 0.0

    def on_new_features(self) -> None:
        for buffer in self.buffers.values():
            buffer.encode_again(self.features)
        for buffer in self.buffers.values():
            rows = min(buffer.written, buffer.span) * buffer.copies
            self._replay(buffer, _RELEARNING * rows // _SEQUENCE)

    def end_session(self, session: int) -> None:
        if session in self.buffers:
            self.buffers[session].cut()

    def state(self) -> dict[str, Array]:
        return {
            f"experience {session} {name}": array
            for session, buffer in self.buffers.items()
            for name, array in buffer.state().items()
        }

    def restore(self, arrays: Arrays) -> None:
        leaves = self.problem.observations.leaves
        keys = (key.split() for key in arrays if key.startswith("experience "))
        for session in sorted({int(words[1]) for words in keys}):
            prefix = f"experience {session} "
            stored = {key[len(prefix) :]: arrays[key] for key in arrays if key.startswith(prefix)}
            batch = [stored[f"leaf{k}"] for k in range(len(leaves))]
            for k, (leaf, array) in enumerate(zip(leaves, batch, strict=True)):
                if array.dtype != leaf.dtype or array.shape[2:] != leaf.shape:
                    raise ValueError(f"the stored steps do not fit {leaf.name}")
                leaf.check(array, bounded=False)
                leaf.check(stored.get(f"final-leaf{k}", array), bounded=False)
            if stored["actions"].max() >= (actions := self.problem.action_grid.count):
                raise ValueError("a stored step has an unknown action")
            masks = np.ones((1, actions), bool) if "masks" in stored else None
            like = States([array[:, 0].copy() for array in batch], masks)
            self.buffers[session] = self._new_buffer(like, session)
            self.buffers[session].restore(stored, self.features)

    def _new_buffer(self, like: States, session: int) -> ReplayBuffer:
        steps = _MOST_RECORDED if session < 0 else self.settings.steps // self.settings.sessions
        return ReplayBuffer(like, self.problem.action_grid.dtype, self.features, steps)

    def _to_replay(self, session: int) -> ReplayBuffer:
        """Pick this session's buffer or the recorded one, in proportion to their steps."""
        own = self.buffers[session]
        if session < 0 or not (recorded := self.buffers.get(RECORDED)):
            return own
        share = recorded.written / (recorded.written + own.written * own.copies)
        return recorded if random_bits(self.rng, 1)[0] < share * 2**32 else own

    def _replay(self, buffer: ReplayBuffer, sequences: int) -> None:
        usual = budget_scale(self.settings.steps) * (0.2 - 0.18 * self.clock.progress)
        alpha = self.alpha.now() if self.alpha else usual / self.features.squared_norm
        rule = alpha, self.problem.discount, self.settings.lambda_
        ring = buffer.rows, buffer.masks, buffer.span, buffer.written
        self.planned += _replay(self.values.weights, *ring, *rule, sequences, self.rng)


@kernel
def _replay(
    weights: Floats, rows: Rows, masks: Flags | None, span: int, written: int,
    alpha: float, discount: float, lambda_: float, sequences: int, rng: RngState,
) -> int:  # fmt: skip
    """Gives the number of updates. Sequences may overhang either end of the ring, so that every
    step is replayed as often.
    """
    encoded, actions, rewards, endings = rows
    oldest, q = max(written - span, 0), np.empty((1, weights.shape[1]))
    updates = 0
    for _ in range(sequences):
        base = int(uniform(rng) * (len(rewards) // span)) * span
        end = oldest + 1 + int(uniform(rng) * (written - oldest + _SEQUENCE - 1))
        best_next = lambda_return = np.nan  # the newest row has no successor yet
        for time in range(min(end, written - 1), max(end - _SEQUENCE, oldest) - 1, -1):
            row = base + time % span
            if endings[row] == TIMED_OUT:
                fill_values(weights, encoded, len(rewards) + row, q, 0)
                _mask_actions(q, masks, len(rewards) + row)
                best_next = lambda_return = largest(q, 0)
            fill_values(weights, encoded, row, q, 0)
            action, taken = actions[row], q[0, actions[row]]
            _mask_actions(q, masks, row)
            best = largest(q, 0)
            if endings[row] == FINAL:
                lambda_return = rewards[row]
            elif endings[row] == CUT or np.isnan(lambda_return):
                best_next = lambda_return = best
                continue
            else:
                later = (1 - lambda_) * best_next + lambda_ * lambda_return
                lambda_return = rewards[row] + discount * later
            change = alpha * (lambda_return - _GAP * (best - taken) - taken)
            for k in range(width(encoded)):
                index, x = feature(encoded, row, k)
                weights[index, action] += change * x
                q[0, action] += change * x * x
            best_next, updates = largest(q, 0), updates + 1
    return updates


@inlined
def _mask_actions(q: Floats, masks: Flags | None, row: int) -> None:
    if masks is not None:
        for action in range(q.shape[1]):
            q[0, action] = q[0, action] if masks[row, action] else -np.inf
